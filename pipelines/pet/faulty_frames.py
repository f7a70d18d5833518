"""Frames that lie far off the curve of the others are left out of a table or an image, with a warning."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise, product

import numpy as np

from tracermap.imaging.grid import Array
from tracermap.imaging.regions import box_of
from tracermap.imaging.timeline import Timeline
from tracermap.imaging.voxels import Gathered
from tracermap.kinetics.core.curves import Curves
from tracermap.kinetics.core.faulty_frames import SMOOTH_FROM, can_be_checked, faults_in_common, faults_of_columns
from tracermap.kinetics.core.frames import Frames
from tracermap.pipelines.engine.image import MaskedImage, Segment
from tracermap.pipelines.results.checks import FRAMES, Outcome, note_check
from tracermap.pipelines.results.record import Record

_CELLS, _MOST_LAYERS, _MOST_ROWS = 6, 48, 96
"""An image is averaged in layers of 6 × 6 cells, from about so many of its rows and columns."""
_NAMED_COLUMNS = 5


def table_without_faults(
    curves: Curves[Frames], rows: Array, names: Sequence[str], reference: list[int], record: Record
) -> Array:
    """The values, with NaN for the faulty ones. `rows` are the frames' places in the table.

    A frame that the `reference` columns lose is lost to all, since no curve can be compared with them there.
    """
    values, faults = curves.values.copy(), faults_of_columns(curves)
    for fault in faults:
        named = ", ".join(names[column] for column in fault.curves[:_NAMED_COLUMNS])
        more = len(fault.curves) - _NAMED_COLUMNS
        where = "every column" if len(fault.curves) == len(names) else named + f" and {more} more" * (more > 0)
        in_reference = not set(fault.curves).isdisjoint(reference)
        values[fault.frame, slice(None) if in_reference else list(fault.curves)] = np.nan
        outcome = "left out of every column" if in_reference and len(fault.curves) < len(names) else "left out there"
        _warn(
            record, int(rows[fault.frame]), curves.timing.select(np.array([fault.frame])), fault.factor, where, outcome
        )
    _note_check(record, [curves.timing], has_faults=bool(faults))
    return values


def image_without_faults(image: MaskedImage[Frames], timeline: Timeline, record: Record) -> MaskedImage[Frames]:
    """A frame that is faulty in any part of the image is left out of all of it."""
    faulty = set[int]()
    for segment in image.segments:
        starts = timeline.since_injection()[0][:, segment.slices.start] / 60
        for place, (where, cells) in enumerate(_parts(image, segment)):
            found = faults_in_common(cells, one_of_many=place > 0 or len(image.segments) > 1)
            for frame in sorted(found.keys() - faulty):
                own = segment.timing.select(np.array([frame]))
                _warn(record, int(np.argmin(np.abs(starts - own.start))), own, found[frame], where, "left out")
                faulty.add(frame)
    _note_check(record, [segment.timing for segment in image.segments], has_faults=bool(faulty))
    if not faulty:
        return image
    kept = [frame for frame in range(image.voxels.shape[0]) if frame not in faulty]
    segments = [replace(segment, timing=segment.timing.select(np.array(kept))) for segment in image.segments]
    return replace(image, voxels=Gathered([(image.voxels, frame) for frame in kept]), segments=segments)


def _warn(record: Record, index: int, frame: Frames, factor: float, where: str, outcome: str) -> None:
    record.warn(
        f"Frame {index + 1} ({frame.start[0]:.4g} to {frame.end[0]:.4g} min) is {abs(factor - 1):.0%} "
        f"{'below' if factor < 1 else 'above'} the curve of the other frames in {where}, and was {outcome}. "
        "If that is real, give --faulty-frames keep."
    )


def _note_check(record: Record, timings: list[Frames], *, has_faults: bool) -> None:
    if not all(map(can_be_checked, timings)):
        note_check(record, FRAMES, Outcome.NOT_RUN, "Too few frames lie after the first minutes.")
    if any(map(can_be_checked, timings)):
        record.step("Each frame after the first minutes was checked against a smooth curve through the others.")
        note_check(record, FRAMES, Outcome.WARNED if has_faults else Outcome.PASSED)


def _parts(image: MaskedImage[Frames], segment: Segment[Frames]) -> Iterator[tuple[str, Curves[Frames]]]:
    """The curves of the cells in all of a segment, and then in ever smaller parts of it, each with its words."""
    if not image.mask[segment.slices].any():
        return
    means, counts, edges = _cells(image, segment)
    if not counts.any():
        return
    layers, half = len(counts), _CELLS // 2
    slabs = [slice(layers * n // of, layers * (n + 1) // of) for of in (2, 4) if layers > of for n in range(of)]
    quadrants = list(product([slice(None, half), slice(half, None)], repeat=2))
    # Where the body ends, a slight movement changes a layer much.
    full = np.flatnonzero(counts.sum(axis=(1, 2)) >= counts.sum(axis=(1, 2)).max() / 2).tolist()
    whole, usable = slice(0, layers), counts >= np.median(counts[counts > 0]) / 2

    def cells(box: tuple[slice, ...]) -> Curves[Frames]:
        return Curves(means[:, *box][:, usable[box]], segment.timing)

    def slices(part: slice) -> str:
        first, last = edges[part.start] + 1, edges[part.stop]
        return f"slice {first}" if first == last else f"slices {first} to {last}"

    yield "the image" if len(image.segments) == 1 else slices(whole), cells((whole,))
    for part in [*slabs, *(slice(layer, layer + 1) for layer in full)]:
        yield slices(part), cells((part,))
    for part, quadrant in product([whole, *slabs], quadrants):
        yield f"a part of {slices(part)}", cells((part, *quadrant))


def _cells(image: MaskedImage[Frames], segment: Segment[Frames]) -> tuple[Array, Array, Array]:
    """Mean curves (frames, layers, rows, columns) over the mask, their voxels, and the slices that bound the layers."""
    z, y, x = box_of(image.mask[segment.slices])
    step = -(-max(y.stop - y.start, x.stop - x.start) // _MOST_ROWS)
    plane, low = np.s_[:, y.start : y.stop : step, x.start : x.stop : step], segment.slices.start + z.start
    depth = z.stop - z.start
    edges = low + np.linspace(0, depth, min(depth, _MOST_LAYERS) + 1).round().astype(int)
    mask = image.mask[low : low + depth][plane]
    rows, columns = (np.eye(_CELLS, dtype=np.float32)[np.arange(n) * _CELLS // n] for n in mask.shape[1:])

    def sums(values: Array, inside: Array) -> Array:
        return np.asarray((rows.T @ np.where(inside, values, 0) @ columns).sum(axis=0, dtype=float))

    counts = np.zeros((len(edges) - 1, _CELLS, _CELLS))
    totals = np.full((len(segment.timing), *counts.shape), np.nan)
    for layer, (first, last) in enumerate(pairwise(edges.tolist())):
        inside = mask[first - low : last - low]
        counts[layer] = sums(np.ones(1, np.float32), inside)
        for frame in np.flatnonzero(segment.timing.start >= SMOOTH_FROM).tolist():
            totals[frame, layer] = sums(image.voxels.read_frame(frame, slice(first, last))[plane], inside)
    return totals / counts, counts, edges
