"""A PET study's curves, from an image or a table, in the one form that the models take."""

import os
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from tracermap.imaging.errors import InputError
from tracermap.imaging.grid import Array
from tracermap.imaging.masks import split_choice
from tracermap.imaging.regions import Region, choose, union
from tracermap.imaging.series import Series
from tracermap.imaging.sidecar import Sidecar
from tracermap.imaging.tables.pet import CurveTable, read_curves, read_frames
from tracermap.imaging.tables.sheet import is_table
from tracermap.imaging.timeline import Timeline
from tracermap.imaging.units import factor_to, quantity
from tracermap.imaging.voxels import Gathered, Voxels, scaled
from tracermap.kinetics.frames import TOLERANCE, Frames
from tracermap.kinetics.model import Block
from tracermap.pipelines.engine import Engine
from tracermap.pipelines.gaps import emptied, slice_totals
from tracermap.pipelines.options import PetOptions
from tracermap.pipelines.pet.motion import Motion, correct_motion
from tracermap.pipelines.record import Record
from tracermap.pipelines.settings import require
from tracermap.pipelines.sources import note_series, open_mask, open_study, overrides_of, refuse_for_table, sidecars_of
from tracermap.pipelines.voxelwise import Image, Segment, region_sums


@dataclass(frozen=True)
class CurveGroup:
    """The curves that share one timing. A region that spans beds has a part in several groups."""

    block: Block[Frames]
    regions: Array
    voxels: Array


@dataclass
class PetData:
    source: str
    timeline: Timeline
    sidecar: Sidecar
    units: str
    """As stated, for messages. Curves are in Bq/mL unless a table states no units."""
    names: list[str]
    groups: list[CurveGroup]
    sample: list[Block[Frames]]
    reference: Block[Frames] | None
    series: Series | None = None
    image: Image[Frames] | None = None
    regions: list[Region] = field(default_factory=list)
    reference_region: Region | None = None
    motion: Motion | None = None

    @property
    def end(self) -> float:
        timings = (
            [segment.timing for segment in self.image.segments] if self.image else [g.block.timing for g in self.groups]
        )
        return max(float(frames.end[-1]) for frames in timings)


def read_data(options: PetOptions, engine: Engine, record: Record, *, needs_units: bool) -> PetData:
    source = require(options, "source", "the image or table")[0]
    if isinstance(source, np.ndarray) and source.ndim < 3:
        start, end = read_frames(require(options, "frames", "frames= for an array of curves"))
        curves = np.reshape(source, (len(source), -1)).T
        source = {"frame_start": start, "frame_end": end} | {str(n): curve for n, curve in enumerate(curves, start=1)}
    if not is_table(source):
        return _from_image(open_study(options), options, engine, record)
    if len(options.source) > 1:
        raise InputError(options.source[1], "only one table can be fitted at a time. Give blood with --blood.")
    refuse_for_table(options, "mask", "regions", "calibration", "series")
    return _from_table(read_curves(source, sidecars_of(options)), options, record, needs_units)


def _kept_frames(options: PetOptions, end: Array, source: str) -> Array:
    limit = np.inf if options.end is None else quantity(options.end, "min", "--end") + TOLERANCE
    kept = np.flatnonzero(end / 60 <= limit)
    if not len(kept):
        raise InputError(source, f"none of its frames ends by {options.end}. Give a later --end.")
    return kept


def _frames(start: Array, end: Array, timeline: Timeline, weight: Array | None = None) -> Frames:
    return Frames(start / 60, end / 60, weight, timeline.decay_rate * 60 if timeline.half_life else 0.0)


def _from_table(table: CurveTable, options: PetOptions, record: Record, needs_units: bool) -> PetData:
    timeline, source = table.timeline, table.timeline.facts.source
    overrides_of(options).retime(timeline, (len(table.values), 1))
    if options.units is not None:
        timeline.facts.override("units", "--units", table.units[0])
    stated = [options.units or units for units in table.units]
    factors = [factor_to(units, "Bq/mL") for units in stated]
    if None in factors and (needs_units or len(set(stated)) > 1 or options.units):
        units = stated[factors.index(None)]
        timeline.facts.doubts["units"] = (
            f"the units {units!r} are not an activity concentration" if units else "it does not state its units"
        )
        raise timeline.facts.missing("units")
    assert timeline.start is not None and timeline.duration is not None
    start = timeline.start[:, 0] - timeline.injected()
    end = start + timeline.duration[:, 0]
    values = table.values * [factor or 1 for factor in factors] * timeline.to_injection()
    kept = _kept_frames(options, end, source)
    frames = _frames(start, end, timeline, table.weight).select(kept)
    if frames.weight is not None and not (frames.weight.min() >= 0 and np.count_nonzero(frames.weight) > 1):
        raise InputError(source, "its weight column is negative or empty. Correct it, or remove it.")
    values, groups = values[kept], []
    if (lost := emptied(values)).any():
        values[lost] = np.nan
        record.warn(f"{lost.sum()} cells are exactly zero after tracer has arrived, and were taken as missing.")
    patterns, pattern_of = np.unique(np.isfinite(values), axis=1, return_inverse=True)
    for index, known in enumerate(patterns.T):
        if known.any():
            own = frames.select(known)
            Timeline(timeline.facts, own.start[:, None] * 60, own.duration[:, None] * 60, 0.0).since_injection()
            members = np.flatnonzero(pattern_of.ravel() == index)
            groups.append(CurveGroup(Block(values[np.ix_(known, members)], own), members, np.ones(len(members))))
    if not groups:
        raise InputError(source, "it has no values in the frames that are used. Check the table and --end.")
    record.add_input("curves", table.files)
    timeline.facts.origins.setdefault("units", "the header or sidecar")
    record.add_facts(timeline, units=stated[0])
    if record.settings["decay_reference"]["origin"] == "default":
        record.step("The table's curves were taken to be decay-corrected to injection, as is the convention.")
    reference = None
    if options.reference is not None:
        columns = [Region(name, -1, (), np.empty(0)) for name in table.names]
        curve = values[
            :, [table.names.index(column.name) for column in choose(columns, str(options.reference), source)]
        ].mean(axis=1)
        reference = Block(curve[np.isfinite(curve), None], frames.select(np.isfinite(curve)))
    sample = sorted((group.block for group in groups), key=lambda block: -block.curves.size)[:1]
    if (filled := np.any(sample[0].curves > 0, axis=0)).any():
        sample = [sample[0].having(sample[0].curves[:, filled])]
    return PetData(source, timeline, table.sidecar, stated[0] or "", table.names, groups, sample, reference)


def _from_image(series: Series, options: PetOptions, engine: Engine, record: Record) -> PetData:
    start, end = series.timeline.since_injection()
    note_series(record, series)
    kept = _kept_frames(options, end.max(axis=1), series.source)
    voxels, filled = _without_empty_parts(engine.stage(_only(series.corrected(), kept)), record)
    start, end = start[kept[filled]], end[kept[filled]]
    grid = series.grid
    regions = [] if options.regions is None else open_mask(record, "regions", options.regions, grid).regions
    mask = None if options.mask is None else union(open_mask(record, "mask", options.mask, grid).regions, grid.shape)
    reference = _reference_region(options.reference, regions, series, record)

    edges = [
        0,
        *(np.flatnonzero(np.abs(np.diff(np.r_[start, end], axis=1)).max(axis=0) > 1e-3) + 1).tolist(),
        grid.shape[0],
    ]
    segments = [Segment(slice(a, b), _frames(start[:, a], end[:, a], series.timeline)) for a, b in pairwise(edges)]
    if len(segments) > 1:
        record.step(f"Each of {len(segments)} groups of slices was fitted with its own frame times.")
    image = Image(series.source, grid, voxels, segments, np.empty(0))
    motion = correct_motion(image, options.motion, engine, record)
    image.set_mask(engine, mask, segments[0].timing.duration, gaps_allowed=False)
    regions = regions or [Region.of("mask", 1, image.mask), *([reference] if reference else [])]
    return PetData(
        series.source,
        series.timeline,
        series.sidecar,
        series.units or "",
        [region.name for region in regions],
        _region_curves(image, regions),
        image.sample(),
        _reference_curve(image, reference) if reference else None,
        series,
        image,
        regions,
        reference,
        motion,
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


def _reference_region(source: Any, regions: list[Region], series: Series, record: Record) -> Region | None:
    if source is None:
        return None
    if isinstance(source, str) and not os.path.exists(split_choice(source)[0]):
        if not regions or Path(source).suffix.lower() in (".gz", ".nii", ".nrrd", ".dcm"):
            raise InputError(source, "there is no such file. Give --reference a mask, or a name or label in --regions.")
        chosen = choose(regions, source, "--regions")
    else:
        chosen = open_mask(record, "reference", source, series.grid).regions
        if len(chosen) > 1 and not split_choice(source)[1]:
            raise InputError(
                source, f"it holds {len(chosen)} regions. Choose the reference among them, as in FILE:{chosen[0].name}."
            )
    region = Region.of("reference", 0, union(chosen, series.grid.shape))
    if not region.size:
        raise InputError(source, "the reference region is empty or outside the image. Choose another.")
    return region


def _region_curves(image: Image[Frames], regions: list[Region]) -> list[CurveGroup]:
    groups = []
    for segment in image.segments:
        sums, counts = region_sums(image.voxels, regions, segment.slices)
        if len(present := np.flatnonzero(counts.min(axis=0) > 0)):
            groups.append(
                CurveGroup(Block(sums[:, present] / counts[:, present], segment.timing), present, counts[0, present])
            )
    return groups


def _reference_curve(image: Image[Frames], region: Region) -> Block[Frames]:
    """Where its slices differ in time, the mean curve belongs to their mean times."""
    groups = _region_curves(image, [region])
    if not groups:
        raise InputError(image.source, "it has no values in the reference region. Choose another with --reference.")
    parts = [[g.block.curves[:, 0], g.block.timing.start, g.block.timing.end] for g in groups]
    curve, start, end = np.average(parts, axis=0, weights=[group.voxels[0] for group in groups])
    frames = groups[0].block.timing
    return Block(curve[:, None], frames if len(groups) == 1 else Frames(start, end, None, frames.decay_rate))
