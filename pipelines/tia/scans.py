"""Therapy scans as fractions of the injected activity per mL, in time order, aligned on the first one's grid."""

from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from tracermap.imaging.errors import InputError
from tracermap.imaging.grid import Grid
from tracermap.imaging.load import load_ct, load_scans
from tracermap.imaging.overrides import set_times
from tracermap.imaging.registration import SIMPLEITK, Picture, deformable, displacement, rigid, similarity
from tracermap.imaging.resample import Transform, resample_frame
from tracermap.imaging.series import Series, require_same_injection
from tracermap.imaging.timeline import Decay
from tracermap.imaging.tracking import Tracker, matching_details
from tracermap.imaging.voxels import Store, Voxels, scaled
from tracermap.pipelines.engine import Engine
from tracermap.pipelines.gaps import slice_totals
from tracermap.pipelines.options import TiaOptions
from tracermap.pipelines.record import Record
from tracermap.pipelines.sources import as_image, note_series, overrides_of
from tracermap.pipelines.tia.drawn import Placement, frame_key
from tracermap.pipelines.tia.trained import parse_times

_MOST_SCANS = 64
_LARGEST_BODY_ML = 250e3
_LEAST_CORRELATION, _LEAST_OVERLAP, _MOST_ROTATION = 0.5, 0.3, np.radians(30)
_CORRELATION_SLACK = 0.02
_STILL = 0.2
"""Of a voxel. Resampling for less would blur more than it corrects."""


@dataclass
class Scan:
    series: Series
    voxels: Voxels
    frame: int
    hours: float
    given_as: int
    """Its place on the command line, from 1."""
    fraction: float
    """Of the injected activity, in its own field of view."""
    transform: Transform = None
    correlation: float | None = None
    shift_mm: float = 0.0

    @property
    def grid(self) -> Grid:
        return self.series.grid

    @property
    def placement(self) -> Placement:
        frame = frame_key(_frame_of_reference(self.series))
        return Placement(self.hours, self.given_as, self.grid, frame, self.transform)


def read_scans(options: TiaOptions, engine: Engine, record: Record) -> list[Scan]:
    parts = [series for source in options.source for series in load_scans(as_image(source, options), options.series)]
    count = sum(series.voxels.shape[0] for series in parts)
    if count > _MOST_SCANS:
        raise InputError(parts[0].source, f"{count} scans are more than the limit of {_MOST_SCANS}. Give fewer.")
    times = None if options.times is None else parse_times(options.times) * 3600
    if times is not None and len(times) != count:
        raise InputError(
            "--times", f"it lists {len(times)} times for {count} scans. Give one for each, in their order."
        )
    for series in parts:
        shape, timeline = series.voxels.shape[:2], series.timeline
        if times is not None:
            set_times(timeline, times[: shape[0]], None, shape, "--times")
            times, timeline.zero = times[shape[0] :], None
        overrides_of(options).apply(series)
        if options.decay_corrected_to == "scan" and timeline.start is not None:
            timeline.decay_time = np.broadcast_to(timeline.start.min(axis=1, keepdims=True), shape)
    require_same_injection(parts)
    activity = next((series.activity for series in parts if series.activity), None) or parts[0].injected_activity()
    scans: list[Scan] = []
    for series in parts:
        series.activity = activity
        scans += _scans_of(series, engine, len(scans))
    scans.sort(key=lambda scan: scan.hours)
    for number, scan in enumerate(scans, start=1):
        note_series(record, scan.series, "scan", f"scan{number}_")
        _check_activity(scan, activity, record)
    for earlier, later in pairwise(scans):
        if (earlier.hours, earlier.fraction) == (later.hours, later.fraction):
            raise InputError(later.series.source, "the same scan is given twice. Give each once.")
    if any(scan.series.timeline.decay is Decay.INJECTION for scan in scans):
        record.step("Physical decay, which the export had removed, was put back.")
    return scans


def _check_activity(scan: Scan, injected: float, record: Record) -> None:
    """Somewhat more than was injected may be calibration. A concentration ten times too high is a wrong unit."""
    held = f"holds {scan.fraction * injected / 1e6:.4g} MBq of the {injected / 1e6:.4g} MBq injected"
    if scan.fraction * min(1, _LARGEST_BODY_ML / (scan.grid.size * scan.grid.voxel_ml)) > 10:
        raise InputError(scan.series.source, f"it {held}. Check the units and --activity.")
    if scan.fraction > 1.1:
        record.warn(f"The scan at {scan.hours:.1f} h {held}. Check its calibration and --activity.")


def _scans_of(series: Series, engine: Engine, before: int) -> list[Scan]:
    """Each frame is a scan. Later beds are brought back to its start by physical decay."""
    timeline, to_becquerel = series.timeline, series.to_becquerel()
    if timeline.start is None:
        raise timeline.facts.missing("frame times")
    seconds = timeline.start.min(axis=1) - timeline.injected()
    if seconds.min() < -1:
        raise InputError(series.source, "it starts before the injection. Check --injected-at.")
    present = to_becquerel * timeline.to_injection() * np.exp(-timeline.decay_rate * seconds)[:, None]
    voxels = scaled(series.voxels, present / series.injected_activity())
    voxels = voxels if voxels.seekable else engine.stage(voxels)
    totals = slice_totals(voxels).sum(axis=1) * series.grid.voxel_ml
    return [
        Scan(series, voxels, f, max(float(seconds[f]), 0) / 3600, before + f + 1, float(totals[f]))
        for f in range(len(seconds))
    ]


def align(scans: list[Scan], options: TiaOptions, engine: Engine, record: Record) -> Store:
    first = scans[0]
    if options.register != "off" and len(scans) > 1:
        if min(min(scan.grid.shape) for scan in scans) < 4:
            raise InputError(first.series.source, "it has too few slices to register. Use --register off.")
        tasks = [partial(_ct_picture, ct) for ct in _cts(scans, options, record)] or [
            partial(_picture, s) for s in scans
        ]
        pictures = list(engine.map(tasks, "Reading", here=True))
        pairs = [
            partial(_register, scan, pictures[0], picture, options.register)
            for scan, picture in zip(scans[1:], pictures[1:], strict=True)
        ]
        list(engine.map(pairs, "Registering", here=True))
        record.step(
            f"Later scans were aligned with the first by {options.register} registration of "
            f"{'their CTs' if options.ct else 'their activity'} on mutual information, refined on fine detail.",
            SIMPLEITK,
        )
    stack = engine.store((len(scans), *first.grid.shape))
    moves = [
        partial(resample_frame, s.voxels, s.frame, s.grid, first.grid, s.transform, stack, n)
        for n, s in enumerate(scans)
    ]
    list(engine.map(moves, "Resampling", task_bytes=150e6, here=True))
    # A scan that was padded to a common grid has whole slices of zeros where the others have activity.
    totals = slice_totals(stack)
    padded = (totals == 0) & (totals / (totals.max(axis=1, keepdims=True) + 1e-300) > 0.02).any(axis=0)
    for index, z in np.argwhere(padded).tolist():
        stack.write(index, z, np.full((1, *first.grid.shape[1:]), np.nan, np.float32))
    for index, scan in enumerate(scans):
        if not any(np.isfinite(stack.read_frame(index, slices)).any() for slices in stack.piece_slices()):
            raise InputError(
                scan.series.source, "it is empty where the first scan lies. Check it, or use --register rigid."
            )
    return stack


def _picture(scan: Scan) -> Picture:
    picture = Picture.of(scan.voxels, scan.frame, scan.grid)
    # The root keeps hot spots and their noise from outweighing anatomy.
    return Picture(np.sqrt(np.maximum(picture.values, 0) / np.float32(picture.values.max() or 1)), picture.grid)


def _ct_picture(ct: Series) -> Picture:
    picture = Picture.of(ct.voxels, 0, ct.grid)
    return Picture((np.clip(picture.values, -1000, 1000) + 1000) / 2000, picture.grid)


def _frame_of_reference(series: Series) -> Any:
    return series.dicom.get("FrameOfReferenceUID") if series.dicom is not None else None


def _cts(scans: list[Scan], options: TiaOptions, record: Record) -> list[Series]:
    """Each scan's CT: by frame of reference where that tells, and otherwise in the order given."""
    cts = [load_ct(as_image(source, options)) for source in options.ct or []]
    if cts and len(cts) != len(scans):
        raise InputError("--ct", f"{len(cts)} given for {len(scans)} scans. Give each scan's CT, or none.")
    by_frame = {_frame_of_reference(ct): ct for ct in cts}
    matched = len(by_frame) == len(scans) and all(
        _frame_of_reference(s.series) in by_frame.keys() - {None} for s in scans
    )
    for ct in cts:
        record.add_input("ct", ct.files)
        if ct.patient.differs_from(scans[0].series.patient):
            raise InputError(ct.source, "it is of another patient than the scans. Give their own CTs.")
    return [by_frame[_frame_of_reference(s.series)] if matched else cts[s.given_as - 1] for s in scans] if cts else []


def _register(scan: Scan, sharp_fixed: Picture, sharp_moving: Picture, kind: str) -> None:
    fixed, moving = sharp_fixed.smoothed(), sharp_moving.smoothed()
    transform, tracker = rigid(fixed, moving), Tracker.around(fixed)
    scan.correlation, overlap = similarity(fixed, moving, transform)
    precise = tracker.transform(tracker.sharpened(sharp_fixed, sharp_moving, np.array(transform.GetParameters())))
    # Where anatomy has deformed, fine detail may have no one pose, and the coarse answer stands.
    if (found := similarity(fixed, moving, precise))[0] > scan.correlation - _CORRELATION_SLACK:
        transform, (scan.correlation, overlap) = precise, found
    turned = np.abs(transform.GetParameters()[:3]).max()
    if not (scan.correlation >= _LEAST_CORRELATION and overlap >= _LEAST_OVERLAP and turned <= _MOST_ROTATION):
        raise InputError(
            scan.series.source,
            f"its registration to the first scan failed (correlation {scan.correlation:.2f}, overlap {overlap:.0%}, "
            "rotation "
            f"{np.degrees(turned):.0f}°). Check that it shows the same anatomy; "
            "give the CTs with --ct, or align the scans "
            "yourself and use --register off.",
        )
    if kind == "deformable":
        edges = matching_details(sharp_fixed, sharp_moving, 0.9)
        bent = deformable(*edges, transform)
        if similarity(*edges, bent)[0] > similarity(*edges, transform)[0] + _CORRELATION_SLACK:
            transform, scan.correlation = bent, similarity(fixed, moving, bent)[0]
    scan.shift_mm = displacement(transform, fixed.body)
    scan.transform = transform if scan.shift_mm > _STILL * min(scan.grid.spacing) else None
