"""What the user says about an image or table, which always wins over what the file says."""

from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any

import numpy as np

from tracermap.imaging.dates import on_clock
from tracermap.imaging.errors import InputError
from tracermap.imaging.grid import Array
from tracermap.imaging.nuclides import Nuclide
from tracermap.imaging.series import SUV, Series
from tracermap.imaging.tables.pet import read_frames
from tracermap.imaging.timeline import Decay, Timeline, same_day_injection
from tracermap.imaging.units import Calibration, factor_to
from tracermap.imaging.voxels import scaled

_DECAY = {"injection": Decay.INJECTION, "scan": Decay.TIME, "none": Decay.NONE}


@dataclass(frozen=True)
class Overrides:
    units: str | None = None
    calibration: Calibration | None = None
    frames: Any = None
    """Anything that `read_frames` takes."""
    nuclide: Nuclide | None = None
    decay_corrected_to: str | None = None
    injected_at: float | datetime | None = None
    """A moment, or seconds from the start of the scan."""
    activity_mbq: float | None = None
    weight_kg: float | None = None
    orientation: str | None = None
    """The sides towards which the stored axes run, such as LAS."""

    def applied_to(self, series: Series) -> Series:
        series = oriented(series, self.orientation)
        series = replace(series, timeline=self.retimed(series.timeline, series.voxels.shape[:2]))
        if self.units is not None:
            is_suv = self.units.lower() in ("suv", "suvbw", "g/ml")
            if not is_suv and factor_to(self.units, "Bq/mL") is None:
                raise InputError("--units", f"{self.units!r} is not an activity concentration. Write it like kBq/mL.")
            series = _given(series, "units", "--units", series.units, units=SUV if is_suv else self.units)
        if self.calibration is not None:
            voxels = scaled(series.voxels, _to_becquerel(self.calibration, series))
            series = _given(series, "units", "--calibration", series.units, units="Bq/mL", voxels=voxels)
        if self.activity_mbq is not None:
            before = series.activity and f"{series.activity / 1e6:g} MBq"
            series = _given(series, "injected activity", "--activity", before, activity=self.activity_mbq * 1e6)
        if self.weight_kg is not None:
            series = _given(series, "body weight", "--weight", series.weight and "a weight", weight=self.weight_kg)
        return series

    def retimed(self, timeline: Timeline, shape: tuple[int, ...]) -> Timeline:
        """`shape` is (frames, slices)."""
        if self.nuclide is not None:
            half_life = timeline.half_life if self.nuclide.name == timeline.nuclide else self.nuclide.half_life
            facts = timeline.facts.overriding("nuclide", "--nuclide", timeline.nuclide)
            timeline = replace(timeline, facts=facts, nuclide=self.nuclide.name, half_life=half_life)
        if self.injected_at is not None:
            facts = timeline.facts.overriding("injection time", "--injected-at", timeline.injection_text)
            timeline = replace(timeline, facts=facts)
            timeline = timeline.injected_at(_seconds_from_zero(self.injected_at, timeline))
        if self.frames is not None:
            start, end = read_frames(self.frames)
            if len(start) != shape[0]:
                problem = f"it has {shape[0]} frames, but --frames lists {len(start)}. Make them agree."
                raise InputError(timeline.facts.source, problem)
            timeline = timeline.with_times(start, end - start, shape, "--frames")
        if self.decay_corrected_to is not None:
            facts = timeline.facts.overriding("decay reference", "--decay-corrected-to", timeline.decay_text)
            decay, start_times = _DECAY[self.decay_corrected_to], timeline.start
            time = np.full(shape, start_times.min()) if decay is Decay.TIME and start_times is not None else None
            timeline = replace(timeline, facts=facts, decay=decay, decay_time=time)
        return timeline


def oriented(series: Series, given: str | None) -> Series:
    """With the orientation that was given or, for a format without one, with a word on what was assumed."""
    if (assumed := series.assumed_axes) is None:
        if given is not None:
            raise InputError(series.source, "it states its own orientation. Leave --orientation out.")
        return series
    if given is not None:
        grid = series.grid.turned(assumed.towards, given)
        return _given(series, "orientation", "--orientation", None, grid=grid, assumed_axes=None)
    advice = f"{assumed.doubt} Say which way its x, y and z run with --orientation, as in {assumed.towards}."
    if assumed.must_be_given:
        raise InputError(series.source, advice[0].lower() + advice[1:])
    return series.with_facts(series.facts.noting({}, advice)) if assumed.doubt else series


def _given(series: Series, fact: str, option: str, before: object, **changes: Any) -> Series:
    return replace(series.with_facts(series.facts.overriding(fact, option, before)), **changes)


def _to_becquerel(calibration: Calibration, series: Series) -> Array | float:
    if not calibration.is_sensitivity:
        return calibration.value
    seconds = 1.0 if series.units == "cps" else series.timeline.frames()[1]
    return 1 / (calibration.value * seconds * series.grid.voxel_ml)


def _seconds_from_zero(moment: float | datetime, timeline: Timeline) -> float:
    scan_start = 0.0 if timeline.start is None else float(timeline.start.min())
    if not isinstance(moment, datetime):
        return moment + scan_start
    if timeline.zero is None:
        raise InputError(
            timeline.facts.source,
            "it has no clock time to compare with --injected-at. Give the injection relative to the start of the scan, "
            "as in --injected-at=-30s.",
        )
    if moment.tzinfo and timeline.zone is None:
        raise InputError(
            timeline.facts.source,
            "it does not state its time zone, so it cannot be compared with a time that has an offset from UTC. "
            "Give --injected-at as the scanner's clock showed it, without the offset.",
        )
    moment = on_clock(moment, timeline.zone)
    if moment.year > 1 and timeline.zero.year > 1:
        return (moment - timeline.zero).total_seconds()
    found = same_day_injection(moment.time(), timeline.zero, scan_start, timeline.half_life)
    if found.value is None:
        raise timeline.facts.missing("injection time", found.problem)
    return found.value
