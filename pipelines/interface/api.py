"""The jobs as functions. Each takes its command's options as keywords."""

import re
import textwrap
from collections.abc import Callable
from inspect import Parameter, Signature
from typing import TYPE_CHECKING, Any, TypeVar

from tracermap.pipelines.interface.jobs import JOBS
from tracermap.pipelines.options.declaration import Option

if TYPE_CHECKING:
    from tracermap.pipelines.cohort.group import Group
    from tracermap.pipelines.cohort.job import Cohort
    from tracermap.pipelines.export.job import Exported
    from tracermap.pipelines.inspection.job import Inspection
    from tracermap.pipelines.node.job import Stopped
    from tracermap.pipelines.results.dose import DoseResult
    from tracermap.pipelines.results.pet import PetResult
    from tracermap.pipelines.results.tia import TiaResult
    from tracermap.pipelines.train.job import Trained

Function = TypeVar("Function", bound=Callable[..., Any])


def _with_options(function: Function) -> Function:
    """Complete a function's signature and docstring from its job's options, so that they are written only once."""
    job, own = JOBS[function.__name__], Signature.from_callable(function)
    named = [each for each in own.parameters.values() if each.kind is not Parameter.VAR_KEYWORD]
    keywords = [
        Parameter(name, Parameter.KEYWORD_ONLY, default=option.default)
        for name, option in job.options.items()
        if name not in own.parameters
    ]
    of_plug_ins = [Parameter("model_options", Parameter.VAR_KEYWORD)] if job.models or job.members else []
    function.__signature__ = own.replace(parameters=[*named, *keywords, *of_plug_ins])  # type: ignore[attr-defined]
    entries = [_entry(each.name, job.options[each.name]) for each in (*named, *keywords)]
    entries += ["**model_options\n    The options that a plug-in model declares."] if of_plug_ins else []
    returns = textwrap.dedent(str(function.__doc__).partition("\n")[2]).strip()
    raises = "Raises\n------\nInputError\n    If an input or option cannot be used. Nothing is written then."
    function.__doc__ = "\n\n".join([job.summary, "\n".join(["Parameters", "----------", *entries]), returns, raises])
    return function


def _entry(name: str, option: Option) -> str:
    kind = "path-like or data in memory" if option.is_path else "str" if option.placeholder else "bool"
    if "|" in option.placeholder:
        kind = "{" + ", ".join(f'"{word}"' for word in option.placeholder.split("|")) + "}"
    kind += ", or a list of them" if option.repeatable else ""
    help = re.sub(r"'(\S*\*\S*)'", r'``"\1"``', option.help)  # a bare asterisk would start an emphasis
    text = textwrap.fill(help, 110, initial_indent="    ", subsequent_indent="    ")
    return f"{name} : {kind}, {'optional' if option.default is None else f'default {option.default!r}'}\n{text}"


@_with_options
def pet(source: Any = None, out: Any = None, **options: Any) -> "PetResult":
    """
    Returns
    -------
    PetResult
        The maps and the table of regions. It is also written to `out`, if that is given.
    """
    result: PetResult = JOBS["pet"].run(source=source, out=out, **options)
    return result


@_with_options
def tia(source: Any = None, out: Any = None, **options: Any) -> "TiaResult":
    """
    Returns
    -------
    TiaResult
        The maps and the table of curves. It is also written to `out`, if that is given.
    """
    result: TiaResult = JOBS["tia"].run(source=source, out=out, **options)
    return result


@_with_options
def dose(dataset: Any = None, out: Any = None, **options: Any) -> "DoseResult":
    """
    Returns
    -------
    DoseResult
        The table of regions and, for scans, the maps and histograms. It is also written to `out`, if that is given.
    """
    result: DoseResult = JOBS["dose"].run(dataset=dataset, out=out, **options)
    return result


@_with_options
def train(**options: Any) -> "Trained":
    """
    Returns
    -------
    Trained
        The `path` of the model file, and its `description`.
    """
    result: Trained = JOBS["train"].run(**options)
    return result


@_with_options
def convert(source: Any = None, out: Any = None, **options: Any) -> "Exported":
    """
    Returns
    -------
    Exported
        The `path` that was written, its `sidecar`, and any `warnings`.
    """
    result: Exported = JOBS["convert"].run(source=source, out=out, **options)
    return result


@_with_options
def tacs(source: Any = None, out: Any = None, **options: Any) -> "Exported":
    """
    Returns
    -------
    Exported
        The `table`, with a dictionary for each frame, its `sidecar`, and any `warnings`.
    """
    result: Exported = JOBS["tacs"].run(source=source, out=out, **options)
    return result


@_with_options
def inspect(dataset: Any = None, **options: Any) -> "Inspection":
    """
    Returns
    -------
    Inspection
        Its `series` has a dictionary for each series found.
    """
    result: Inspection = JOBS["inspect"].run(dataset=dataset, **options)
    return result


@_with_options
def bids(dataset: Any = None, out: Any = None, level: str | None = None, **options: Any) -> "Cohort | Group":
    """
    Returns
    -------
    Cohort or Group
        Each run's `outcomes` or, at the group level, the `table` of all. `failed` names the runs without a result.
    """
    result: Cohort | Group = JOBS["bids"].run(dataset=dataset, out=out, level=level, **options)
    return result


@_with_options
def serve(out: Any = None, **options: Any) -> "Stopped":
    """
    Returns
    -------
    Stopped
        Only after Ctrl-C. Until then the node runs.
    """
    result: Stopped = JOBS["serve"].run(out=out, **options)
    return result


def load(source: Any, **reading: Any) -> Any:
    """Open a folder that tracermap wrote, or any image.

    Parameters
    ----------
    source : path-like
        A result's folder, or a DICOM folder, zip or file, NIfTI or ECAT.
    **reading
        For an image, the options of `convert`.

    Returns
    -------
    PetResult, TiaResult, DoseResult or nibabel.Nifti1Image
        The result, or the image in Bq/mL with its BIDS sidecar in `extra`.

    Raises
    ------
    InputError
        If it cannot be read.
    """
    from tracermap.pipelines.results.publish import is_saved_result

    if is_saved_result(source):
        from tracermap.pipelines.report.render import render_result
        from tracermap.pipelines.results.loading import load_result

        return load_result(source, render_result, whole=True)
    from tracermap.pipelines.export.job import to_nibabel

    return to_nibabel(JOBS["convert"].parse({"source": source, **reading}).options)
