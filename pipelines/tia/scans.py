"""Therapy scans as fractions of the injected activity per mL, in the order of time."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from tracermap.imaging.errors import InputError
from tracermap.imaging.grid import Grid
from tracermap.imaging.load import load_scans
from tracermap.imaging.nuclides import Nuclide
from tracermap.imaging.series import Series, of_one_injection
from tracermap.imaging.timeline import Decay
from tracermap.imaging.voxels import Voxels, scaled
from tracermap.pipelines.engine.gaps import slice_totals
from tracermap.pipelines.engine.scheduler import Engine
from tracermap.pipelines.options.groups import Reading, Source
from tracermap.pipelines.results.checks import ACTIVITY, checking
from tracermap.pipelines.results.record import Record
from tracermap.pipelines.sources import as_image, note_series, overrides_of
from tracermap.pipelines.tia.curves import MOST_HELD, check_injected
from tracermap.pipelines.tia.surrogates import as_therapy, decay_swap

_MOST_SCANS = 64


@dataclass(frozen=True)
class Scan:
    series: Series
    voxels: Voxels
    frame: int
    hours: float
    given_as: int
    """Its place on the command line, from 1."""
    fraction: float
    """Of the injected activity, in its own field of view."""

    @property
    def grid(self) -> Grid:
        return self.series.grid


def read_scans(
    sources: Sequence[Source],
    hours: Sequence[float] | None,
    reading: Reading,
    predict: Nuclide | None,
    engine: Engine,
    record: Record,
) -> list[Scan]:
    """With `predict`, the scans are returned as that nuclide would have given them."""
    parts = [series for source in sources for series in load_scans(as_image(source, reading.affine), reading.series)]
    count = sum(series.voxels.shape[0] for series in parts)
    if count > _MOST_SCANS:
        raise InputError(parts[0].source, f"{count} scans are more than the limit of {_MOST_SCANS}. Give fewer.")
    parts = [_as_given(series, reading) for series in (parts if hours is None else _at_times(parts, hours))]
    parts = of_one_injection(parts)
    activity = next((series.activity for series in parts if series.activity), None) or parts[0].injected_activity()
    check_injected(activity / 1e6, "--activity" if reading.activity else parts[0].source)
    tracer = next((series.tracer for series in parts if series.tracer), "")
    scans: list[Scan] = []
    for series in parts:
        scans += _scans_of(replace(series, activity=activity, tracer=tracer), engine, len(scans))
    scans.sort(key=lambda scan: scan.hours)
    for number, scan in enumerate(scans, start=1):
        note_series(record, scan.series, "scan", f"scan{number}_")
        with checking(record, ACTIVITY):
            _check_activity(scan, activity, record)
    for earlier, later in pairwise(scans):
        with checking(record, ACTIVITY):
            _check_pair(earlier, later, record)
    if any(scan.series.timeline.decay is Decay.INJECTION for scan in scans):
        record.step("Physical decay, which the export had removed, was put back.")
    return scans if predict is None else [_predicted(scan, predict, record) for scan in scans]


def _predicted(scan: Scan, therapy: Nuclide, record: Record) -> Scan:
    timeline = scan.series.timeline
    factor = decay_swap(timeline, therapy, np.array([scan.hours])).item()
    series = replace(scan.series, timeline=as_therapy(timeline, therapy, record))
    return replace(scan, series=series, voxels=scaled(scan.voxels, factor), fraction=scan.fraction * factor)


def _at_times(parts: list[Series], hours: Sequence[float]) -> list[Series]:
    ends = np.cumsum([series.voxels.shape[0] for series in parts])
    if len(hours) != ends[-1]:
        raise InputError(
            "--times", f"it lists {len(hours)} times for {ends[-1]} scans. Give one for each, in their order."
        )
    timed = []
    for series, seconds in zip(parts, np.split(np.array(hours) * 3600, ends[:-1]), strict=True):
        timeline = series.timeline.with_times(seconds, None, series.voxels.shape[:2], "--times")
        timed.append(replace(series, timeline=replace(timeline, zero=None)))
    return timed


def _as_given(series: Series, reading: Reading) -> Series:
    """For therapy, a correction to the scan means that each frame holds the activity present at its own start."""
    series = overrides_of(reading).applied_to(series)
    if reading.decay_corrected_to != "scan" or series.timeline.start is None:
        return series
    starts = np.broadcast_to(series.timeline.start.min(axis=1, keepdims=True), series.voxels.shape[:2])
    return replace(series, timeline=replace(series.timeline, decay_time=starts))


def _check_pair(earlier: Scan, later: Scan, record: Record) -> None:
    if (earlier.hours, earlier.fraction) == (later.hours, later.fraction):
        raise InputError(later.series.source, "the same scan is given twice. Give each once.")
    decayed = np.exp(-earlier.series.timeline.decay_rate * 3600 * (later.hours - earlier.hours))
    if earlier.hours > 12 and later.fraction > 1.1 * decayed * earlier.fraction:
        record.warn("The activity in view falls more slowly than the nuclide decays. Check --decay-corrected-to.")


def _check_activity(scan: Scan, injected: float, record: Record) -> None:
    """Somewhat more than was injected may be calibration. Half as much again is a wrong unit or activity."""
    held = f"holds {scan.fraction * injected / 1e6:.4g} MBq of the {injected / 1e6:.4g} MBq injected"
    if scan.fraction > MOST_HELD:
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
