"""The jobs as functions. Each takes its command's options as keywords."""

import inspect as introspection
from collections.abc import Callable
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, ParamSpec

from tracermap.imaging.errors import InputError
from tracermap.pipelines import options
from tracermap.pipelines.settings import make_options

if TYPE_CHECKING:
    from tracermap.pipelines.result import Result

__all__ = ["InputError", "bids", "convert", "dose", "inspect", "load", "pet", "tacs", "tia", "train"]

P = ParamSpec("P")


def run_job(job: str, given: dict[str, Any]) -> Any:
    return resolve_name(f"tracermap.pipelines.{options.JOBS[job][1]}")(make_options(job, given))


def _function(job: str, options_class: Callable[P, Any]) -> Callable[P, Any]:
    signature = introspection.signature(options_class)

    def function(*args: P.args, **kwargs: P.kwargs) -> Any:
        return run_job(job, dict(signature.bind(*args, **kwargs).arguments))

    function.__name__ = function.__qualname__ = job
    function.__doc__ = f"{options_class.__doc__}\n\nThe keywords are the options of `tracermap {job} --help`."
    bare = [parameter.replace(annotation=parameter.empty) for parameter in signature.parameters.values()]
    function.__signature__ = signature.replace(parameters=bare, return_annotation=signature.empty)  # type: ignore[attr-defined]
    return function


def _mapping_function(job: str, options_class: Callable[P, Any]) -> "Callable[P, Result]":
    return _function(job, options_class)


pet = _mapping_function("pet", options.PetOptions)
tia = _mapping_function("tia", options.TiaOptions)
dose = _mapping_function("dose", options.DoseOptions)
train = _function("train", options.TrainOptions)
convert = _function("convert", options.ConvertOptions)
tacs = _function("tacs", options.TacsOptions)
inspect = _function("inspect", options.InspectOptions)
bids = _function("bids", options.BidsOptions)


def load(source: Any, **reading: Any) -> Any:
    """A folder that tracermap wrote, as a result; or any image, as a nibabel image with its sidecar in `extra`.

    The keywords are those of `convert`.
    """
    from tracermap.pipelines import export, result

    if result.is_saved_result(source):
        return result.load_result(source)
    return export.to_nibabel(make_options("convert", {"source": source, **reading}))
