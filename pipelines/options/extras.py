"""The libraries that few users need, and the line that installs each."""

from collections.abc import Iterator
from contextlib import contextmanager

from tracermap.imaging.errors import InputError

EXTRAS = {
    "distributed": ("cluster", "--scheduler"),
    "pynetdicom": ("node", "the DICOM network"),
    "radioactivedecay": ("chains", "the dose from a nuclide's daughters"),
}
"""By library: its extra in `pyproject.toml`, and what needs it."""


def missing_extra(library: str, source: str | None = None) -> InputError:
    extra, purpose = EXTRAS[library]
    return InputError(
        source or purpose,
        f"it needs {library}, from the {extra} extra. In tracermap's clone, run: pip install '.[{extra}]'.",
    )


@contextmanager
def naming_extras() -> Iterator[None]:
    """So that code can import an optional library where it uses it, like any other."""
    try:
        yield
    except ModuleNotFoundError as error:
        if error.name not in EXTRAS:
            raise
        raise missing_extra(error.name) from None
