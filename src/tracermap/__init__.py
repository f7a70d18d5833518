"""Quantitative maps from dynamic PET and serial SPECT. `docs/python.md` describes this interface."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"
__all__ = ["InputError", "bids", "convert", "dose", "inspect", "load", "pet", "tacs", "tia", "train"]

if TYPE_CHECKING:
    from tracermap.pipelines.api import InputError, bids, convert, dose, inspect, load, pet, tacs, tia, train


def __getattr__(name: str) -> Any:
    # Resolved on first use, so that importing a subpackage does not import the jobs.
    if name not in __all__:
        raise AttributeError(f"module 'tracermap' has no attribute {name!r}")
    return getattr(import_module("tracermap.pipelines.api"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
