"""The columns and maps that `--resolution` adds."""

from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np

from tracermap.imaging.errors import InputError
from tracermap.imaging.grid import Array
from tracermap.kinetics.core.contract import Quantity
from tracermap.kinetics.core.curves import Curves
from tracermap.kinetics.core.frames import Frames
from tracermap.kinetics.inputs.function import InputKind
from tracermap.pipelines.engine.image import TimedImage
from tracermap.pipelines.engine.scheduler import Engine
from tracermap.pipelines.pet.curves import CurveGroup, PetCurves
from tracermap.pipelines.pet.fitting import FittedStudy, fit_likewise
from tracermap.pipelines.pet.partial_volume import Correction, Deblurred
from tracermap.pipelines.pet.rows import estimate_columns, region_estimates
from tracermap.pipelines.pet.table import sample_of
from tracermap.pipelines.results.checks import PARTIAL_VOLUME, checking
from tracermap.pipelines.results.maps import Map
from tracermap.pipelines.results.record import Record

_CORRECTED = ("dv", "dvr", "bpnd", "ki", "suvr", "mrglu", "dv_fp")
"""Beside a model's main quantity."""
_GAIN = (0.3, 3.0)
"""The limits of the factor by which a voxel's difference from its label is enlarged."""


def corrected_results(
    correction: Correction,
    image: TimedImage[Frames],
    fitted: FittedStudy,
    layers: Mapping[str, Map],
    refit: Callable[[PetCurves], FittedStudy],
    engine: Engine,
    record: Record,
) -> tuple[dict[str, Array], dict[str, Map]]:
    """`refit` prepares the model anew, as a corrected reference region needs."""
    regions, main = correction.regions, fitted.model.outputs[0].name
    curves = replace(fitted.curves, groups=_groups(regions, image))
    if (own := correction.reference) and curves.reference:
        if np.isnan(own.relative_sd[0]):
            raise InputError("--reference", "it is not one tissue, so it cannot be corrected. Choose another one.")
        curves = replace(curves, reference=curves.reference.with_values(own.values))
    prepared = fitted
    if fitted.input.measured.kind is InputKind.REFERENCE and curves.groups:
        prepared = refit(replace(curves, groups=[], sample=[sample_of(curves.groups)]))
    of_regions = fit_likewise(prepared, curves)
    columns = estimate_columns(of_regions, _estimates(of_regions, regions))
    measured = estimate_columns(fitted, region_estimates(fitted)[0])
    columns = {_corrected(name): columns.get(name, measured[name] * np.nan) for name in measured if _wanted(name, main)}
    unfit = np.isnan(regions.relative_sd) & np.isfinite(regions.values[0]) & np.isfinite(measured[main])
    with checking(record, PARTIAL_VOLUME):
        if names := [name for name, is_unfit in zip(curves.names, unfit, strict=True) if is_unfit]:
            record.warn(
                "No partial-volume-corrected value is given where a region is not one even tissue, or its "
                f"outline is not that tissue's edge: {', '.join(names[:20])}."
            )
    unnamed = [""] * len(correction.labels.slices)
    of_labels = fit_likewise(of_regions, replace(curves, names=unnamed, groups=_groups(correction.labels, image)))
    maps = of_labels.derived.derive(_maps(correction, layers, _estimates(of_labels, correction.labels), main))
    corrected = {}
    for name in (name for name in layers if name in maps and _wanted(name, main)):
        quantity, store = layers[name].quantity, engine.store((1, *image.grid.shape))
        for slices in store.piece_slices():
            store.write(0, slices.start, correction.window.placed(maps[name], slices, np.nan))
        title = f"{quantity.title}, corrected for partial volume"
        corrected[_corrected(name)] = Map(Quantity(_corrected(name), quantity.units, title), image.grid, store)
    return columns, corrected


def _wanted(name: str, main: str) -> bool:
    return name.removesuffix("_sd") in (main, *_CORRECTED)


def _corrected(name: str) -> str:
    return f"{name.removesuffix('_sd')}_pvc{'_sd' * name.endswith('_sd')}"


def _groups(curves: Deblurred, image: TimedImage[Frames]) -> list[CurveGroup]:
    usable = np.isfinite(curves.relative_sd)
    bed = np.searchsorted([segment.slices.start for segment in image.segments[1:]], curves.slices, "right")
    groups = [(np.flatnonzero(usable & (bed == index)), each.timing) for index, each in enumerate(image.segments)]
    return [
        CurveGroup(Curves(curves.values[:, rows], timing), rows, np.ones(len(rows)))
        for rows, timing in groups
        if len(rows)
    ]


def _estimates(fitted: FittedStudy, curves: Deblurred) -> dict[str, Array]:
    """With the correction's own error in their deviations."""
    estimates = region_estimates(fitted)[0]
    return estimates | {
        name: np.hypot(values, curves.relative_sd * estimates[name.removesuffix("_sd")])
        for name, values in estimates.items()
        if name.endswith("_sd")
    }


def _maps(
    correction: Correction, layers: Mapping[str, Map], labels: Mapping[str, Array], main: str
) -> dict[str, Array]:
    """Region-based voxel-wise correction (Thomas et al., EJNMMI 2011;38:1104), of the map and not of each frame.

    A voxel keeps its ratio to the blurred labels that best explain the map, and takes the level of its own label.
    """
    window, transfer, dominant = correction.window, correction.transfer, correction.tissue.dominant

    def painted(name: str) -> Array:
        return np.asarray(np.append(labels.get(name, correction.labels.slices * np.nan), np.nan)[dominant], np.float32)

    values, level = window.read(layers[main].voxels, 0), painted(main)
    blurred = transfer.image(
        transfer.solve(np.nan_to_num(values)[None], correction.weights * np.isfinite(values))[0][:, 0]
    )
    gain = np.where(blurred > 0, np.clip(level / blurred, *_GAIN), 1)
    maps = {main: level + gain * (values - blurred)}
    if (name := f"{main}_sd") in layers:
        maps[name] = np.hypot(gain * window.read(layers[name].voxels, 0), painted(name))
    return maps
