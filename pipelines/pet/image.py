"""A PET study that comes as an image: its frames, its regions, and their curves."""

from itertools import pairwise

import numpy as np

from tracermap.imaging.errors import InputError
from tracermap.imaging.grid import Array
from tracermap.imaging.regions import Region
from tracermap.imaging.series import SUV, Series
from tracermap.imaging.voxels import Gathered, Voxels, scaled
from tracermap.kinetics.core.curves import Curves
from tracermap.kinetics.core.frames import Frames
from tracermap.pipelines.engine.gaps import emptied, slice_totals
from tracermap.pipelines.engine.image import MaskedImage, Segment, TimedImage, region_sums
from tracermap.pipelines.engine.sampling import draw_sample
from tracermap.pipelines.engine.scheduler import Engine
from tracermap.pipelines.pet.curves import CurveGroup, PetCurves, frames_of, frames_until
from tracermap.pipelines.results.record import Record
from tracermap.pipelines.sources import note_series


def stays_in_suv(series: Series) -> bool:
    """SUV is corrected to injection, and serves as it is for a ratio or with blood in SUV."""
    return series.units == SUV and None in (series.weight, series.activity)


def timed_image(series: Series, limit: float | None, engine: Engine, record: Record) -> TimedImage[Frames]:
    """The frames that are used, in Bq/mL corrected to injection or in SUV. `limit` is the minute by which they end."""
    start, end = series.timeline.since_injection()
    note_series(record, series)
    kept = frames_until(limit, end.max(axis=1), series.source)
    corrected = series.voxels if stays_in_suv(series) else series.corrected()
    voxels, filled = _without_empty_parts(engine.stage(_only(corrected, kept)), record)
    start, end = start[kept[filled]], end[kept[filled]]
    changes = np.flatnonzero(np.abs(np.diff(np.r_[start, end], axis=1)).max(axis=0) > 1e-3) + 1
    edges = pairwise([0, *changes.tolist(), series.grid.shape[0]])
    segments = [Segment(slice(a, b), frames_of(start[:, a], end[:, a], series.timeline)) for a, b in edges]
    if len(segments) > 1:
        record.step(f"Each of {len(segments)} groups of slices was fitted with its own frame times.")
    return TimedImage(series.source, series.grid, voxels, segments)


def image_curves(
    series: Series, image: MaskedImage[Frames], regions: list[Region], reference: Region | None
) -> PetCurves:
    return PetCurves(
        series.timeline,
        series.sidecar,
        "" if stays_in_suv(series) else series.units or "",
        [region.name for region in regions],
        _region_curves(image, regions),
        draw_sample(image),
        mean_curve(image, reference, "--reference") if reference else None,
        max(float(segment.timing.end[-1]) for segment in image.segments),
        tracer=series.tracer,
        scale="SUV" if stays_in_suv(series) else "Bq/mL",
        activity=series.activity,
        weight=series.weight,
    )


def _only(voxels: Voxels, frames: Array) -> Voxels:
    return voxels if len(frames) == voxels.shape[0] else Gathered([(voxels, frame) for frame in frames.tolist()])


def _without_empty_parts(voxels: Voxels, record: Record) -> tuple[Voxels, Array]:
    """An empty frame is dropped, and the kept ones are returned. A slice that is empty in a frame gets no value."""
    totals = slice_totals(voxels)
    dropped = emptied(totals.sum(axis=1, keepdims=True), risen=0)[:, 0]
    middle = slice(len(totals[0]) // 2, len(totals[0]) // 2 + 1)
    for frame in np.flatnonzero(~totals.any(axis=1) & totals.any()).tolist():
        dropped[frame] |= np.isnan(voxels.read_frame(frame, middle)).all()
    lost = emptied(totals) & ~dropped[:, None]
    if dropped.any():
        record.warn(f"Frame {', '.join(map(str, np.flatnonzero(dropped) + 1))} holds nothing, and was left out.")
    if lost.any():
        record.warn(f"{np.count_nonzero(lost.any(axis=0))} slices are empty in some frames, so they have no values.")
    kept = np.flatnonzero(~dropped)
    return _only(scaled(voxels, np.where(lost.any(axis=0), np.nan, 1)), kept), kept


def _region_curves(image: TimedImage[Frames], regions: list[Region]) -> list[CurveGroup]:
    groups = []
    for segment in image.segments:
        sums, counts = region_sums(image.voxels, regions, segment.slices)
        if len(present := np.flatnonzero(counts.min(axis=0) > 0)):
            groups.append(
                CurveGroup(Curves(sums[:, present] / counts[:, present], segment.timing), present, counts[0, present])
            )
    return groups


def mean_curve(image: TimedImage[Frames], region: Region, option: str = "--blood") -> Curves[Frames]:
    """Where its slices differ in time, the mean curve belongs to their mean times."""
    groups = _region_curves(image, [region])
    if not groups:
        raise InputError(image.source, f"it has no values in the {region.name} region. Choose another with {option}.")
    parts = [[g.curves.values[:, 0], g.curves.timing.start, g.curves.timing.end] for g in groups]
    curve, start, end = np.average(parts, axis=0, weights=[group.voxels[0] for group in groups])
    frames = groups[0].curves.timing
    return Curves(curve[:, None], frames if len(groups) == 1 else Frames(start, end, None, frames.decay_rate))
