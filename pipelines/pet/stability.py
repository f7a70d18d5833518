"""The rows of `stability.tsv`: each region's main estimate, had the scan ended earlier."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from tracermap.imaging.errors import InputError
from tracermap.imaging.grid import Array
from tracermap.imaging.tables.write import Row
from tracermap.kinetics.core.contract import Fit
from tracermap.kinetics.core.curves import Curves
from tracermap.kinetics.core.errors import ModelError
from tracermap.kinetics.core.frames import TOLERANCE, Frames
from tracermap.kinetics.core.status import Status
from tracermap.kinetics.study import PetModel
from tracermap.pipelines.pet.curves import CurveGroup, PetCurves
from tracermap.pipelines.pet.fitting import FittedStudy
from tracermap.pipelines.pet.rows import region_estimates
from tracermap.pipelines.pet.table import sample_of
from tracermap.pipelines.results.statuses import status_columns

_SHARES = (0.5, 0.625, 0.75, 0.875)
"""Of the scan."""
_FEWEST_FRAMES = 4

Refit = Callable[[PetCurves], FittedStudy]


def stability_rows(fitted: FittedStudy, refit: Refit, *, is_image: bool) -> list[Row]:
    """A row for each region and end, the scan's own included. `refit` does the whole fit again, on other curves.

    An image's model is costly to prepare, so it is used again, unless it takes its window from the scan's end.
    """
    name, names = fitted.model.outputs[0].name, fitted.curves.names

    def refit_regions(curves: PetCurves) -> FittedStudy:
        # The deviations are most of a fit's cost and are not needed, so `refit` only prepares the model.
        prepared = fitted if is_image and fitted.model.integrates_input else refit(replace(curves, groups=[]))
        return replace(prepared, curves=curves, fits=[_fit(prepared.model, group.curves) for group in curves.groups])

    results = {end: _estimates_until(end, fitted.curves, refit_regions, name) for end in _earlier_ends(fitted.curves)}
    whole, status = region_estimates(fitted)
    full = whole.get(name, np.full(len(names), np.nan))
    results[fitted.curves.end] = full, status
    return [
        {
            "region": region,
            "end_min": round(end, 6),
            name: float(values[row]),
            "change_percent": float(100 * (values[row] - full[row]) / np.abs(full[row])),
            **status_columns(codes[row]),
        }
        for row, region in enumerate(names)
        for end, (values, codes) in results.items()
    ]


def _earlier_ends(curves: PetCurves) -> list[float]:
    """Ends of frames. Where beds differ in time, those of the last bed, so that each pass is whole."""
    if not curves.groups:
        return []
    frames = max((group.curves.timing for group in curves.groups), key=lambda frames: (frames.end[-1], len(frames)))
    wanted = frames.start[0] + np.array(_SHARES) * (curves.end - frames.start[0])
    nearest = {float(frames.end[np.argmin(np.abs(frames.end - end))]) for end in wanted}
    return sorted(nearest - {curves.end})


def _estimates_until(end: float, curves: PetCurves, refit: Refit, name: str) -> tuple[Array, Array]:
    """Where `--end` would be refused, or would give another quantity, there is no value."""
    nothing = np.full(len(curves.names), np.nan)
    try:
        values, status = region_estimates(refit(_until(end, curves)))
    except InputError:
        return nothing, np.full(len(nothing), Status.TOO_FEW_POINTS)
    return (values[name], status) if name in values else (nothing, np.full(len(nothing), Status.UNDETERMINED))


def _fit(model: PetModel, curves: Curves[Frames]) -> Fit:
    try:
        curves.timing.require(min(_FEWEST_FRAMES, len(model.study.typical.timing)))  # a column with many empty cells
        return model.fit(curves)
    except ModelError:
        nothing = Fit.of({model.outputs[0].name: np.full(curves.count, np.nan)})
        return nothing.flag(np.ones(curves.count, bool), Status.TOO_FEW_POINTS)


def _until(end: float, curves: PetCurves) -> PetCurves:
    """The regional curves as a table of their earlier frames would give them."""

    def early(each: Curves[Frames]) -> Curves[Frames]:
        kept = each.timing.end <= end + TOLERANCE
        return Curves(each.values[kept], each.timing.select(kept))

    alike: dict[Frames, list[CurveGroup]] = {}
    for group in curves.groups:
        if len((own := early(group.curves)).timing):
            alike.setdefault(own.timing, []).append(replace(group, curves=own))
    groups = [_joined(parts) for parts in alike.values()]
    reference = curves.reference and early(curves.reference)
    return replace(curves, groups=groups, sample=[sample_of(groups)], reference=reference, end=end)


def _joined(groups: list[CurveGroup]) -> CurveGroup:
    rows, voxels = np.concatenate([g.rows for g in groups]), np.concatenate([g.voxels for g in groups])
    order, values = np.argsort(rows), np.hstack([g.curves.values for g in groups])
    return CurveGroup(groups[0].curves.with_values(values[:, order]), rows[order], voxels[order])
