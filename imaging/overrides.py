"""What the user says about an image or table, which always wins over what the file says."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np

from tracermap.imaging import nuclides
from tracermap.imaging.errors import InputError
from tracermap.imaging.grid import Array
from tracermap.imaging.series import SUV, Series
from tracermap.imaging.tables.dates import parse_moment
from tracermap.imaging.tables.pet import read_frames
from tracermap.imaging.timeline import Decay, Timeline
from tracermap.imaging.units import factor_to, quantity, split_quantity
from tracermap.imaging.voxels import scaled


@dataclass(frozen=True)
class Overrides:
    units: str | None = None
    calibration: str | None = None
    frames: str | Path | Array | None = None
    nuclide: str | None = None
    decay_corrected_to: str | None = None
    injected_at: str | datetime | None = None
    activity: str | None = None
    weight: str | None = None

    def apply(self, series: Series) -> Series:
        self.retime(series.timeline, series.voxels.shape[:2])
        facts = series.facts
        if self.units is not None:
            is_suv = self.units.lower() in ("suv", "suvbw", "g/ml")
            if not is_suv and factor_to(self.units, "Bq/mL") is None:
                raise InputError("--units", f"{self.units!r} is not an activity concentration. Write it like kBq/mL.")
            facts.override("units", "--units", series.units)
            series.units = SUV if is_suv else self.units
        if self.calibration is not None:
            series.voxels = scaled(series.voxels, self._calibration(series))
            facts.override("units", "--calibration", series.units)
            series.units = "Bq/mL"
        if self.activity is not None:
            facts.override("injected activity", "--activity", series.activity and f"{series.activity / 1e6:g} MBq")
            series.activity = quantity(self.activity, "MBq", "--activity") * 1e6
        if self.weight is not None:
            facts.override("body weight", "--weight", series.weight and "a weight")
            series.weight = quantity(self.weight, "kg", "--weight")
        return series

    def retime(self, timeline: Timeline, shape: tuple[int, ...]) -> None:
        facts = timeline.facts
        if self.nuclide is not None:
            nuclide = nuclides.from_option(self.nuclide)
            facts.override("nuclide", "--nuclide", timeline.nuclide)
            if nuclide.name != timeline.nuclide:
                timeline.nuclide, timeline.half_life = nuclide.name, nuclide.half_life
        if self.injected_at is not None:
            facts.override("injection time", "--injected-at", _injection_text(timeline))
            timeline.injection = _seconds_from_zero(self.injected_at, timeline)
        if self.frames is not None:
            start, end = read_frames(self.frames)
            if len(start) != shape[0]:
                raise InputError(
                    facts.source, f"it has {shape[0]} frames, but --frames lists {len(start)}. Make them agree."
                )
            set_times(timeline, start, end - start, shape, "--frames")
        if self.decay_corrected_to is not None:
            facts.override("decay reference", "--decay-corrected-to", timeline.decay_text)
            timeline.decay = {"injection": Decay.INJECTION, "scan": Decay.TIME, "none": Decay.NONE}[
                self.decay_corrected_to
            ]
            timeline.decay_time = None
            if timeline.decay is Decay.TIME and timeline.start is not None:
                timeline.decay_time = np.full(shape, timeline.start.min())

    def _calibration(self, series: Series) -> Array | float:
        number, unit = split_quantity(self.calibration) or (0.0, "")
        if number > 0 and (factor := factor_to(unit, "Bq/mL") or factor_to(unit, "Bq/mL/count")):
            return number * factor
        if number > 0 and (factor := factor_to(unit, "cps/Bq") or factor_to(unit, "counts/s/Bq")):
            seconds = 1.0 if series.units == "cps" else series.timeline.frames()[1]
            return 1 / (number * factor * seconds * series.grid.voxel_ml)
        raise InputError(
            "--calibration", f"{self.calibration!r} is not understood. Write it like 12.5Bq/mL/count or 9.4cps/MBq."
        )


def set_times(
    timeline: Timeline, start: Sequence[float] | Array, duration: Array | None, shape: tuple[int, ...], option: str
) -> None:
    """Give each frame its start in seconds from injection. A decay reference keeps its place relative to the scan."""
    new = np.broadcast_to(np.array(start, float)[:, None], shape)
    old = timeline.start
    before = None if old is None or timeline.injection is None else (old.min(axis=1) - timeline.injection).tolist()
    timeline.facts.override("frame times", option, before and f"starts at {before} s")
    if duration is not None:
        timeline.duration = np.broadcast_to(duration[:, None], shape)
    elif old is not None:
        new = new + old - old.min(axis=1, keepdims=True)
    if old is not None:
        shift = new.min() - old.min()
        timeline.zero = timeline.zero and timeline.zero - timedelta(seconds=shift)
        if timeline.decay_time is not None:
            timeline.decay_time = timeline.decay_time + (new - old if np.ptp(timeline.decay_time) else shift)
    elif timeline.decay_time is not None:
        timeline.decay_time = timeline.decay_time - (timeline.injection or 0)
    timeline.start, timeline.injection = new, 0.0
    timeline.facts.origins["injection time"] = f"time zero of {option}"


def _injection_text(timeline: Timeline) -> str | None:
    if timeline.injection is None or timeline.start is None:
        return None
    return f"{timeline.start.min() - timeline.injection:g} s before the scan"


def _seconds_from_zero(text: str | datetime, timeline: Timeline) -> float:
    if (parts := split_quantity(text)) and (factor := factor_to(parts[1], "s")):
        return parts[0] * factor + (0.0 if timeline.start is None else float(timeline.start.min()))
    moment = parse_moment(text, "--injected-at")
    if timeline.zero is None:
        raise InputError(
            timeline.facts.source,
            "it has no clock time to compare with --injected-at. Give the injection relative to the start of the scan, "
            "as in --injected-at=-30s.",
        )
    if moment.year > 1 and timeline.zero.year > 1:
        return (moment - timeline.zero).total_seconds()
    return same_day_injection(datetime.combine(timeline.zero, moment.time()), timeline)


def same_day_injection(moment: datetime, timeline: Timeline) -> float:
    """Seconds from zero to an injection whose date is unknown: the last such time before an hour into the scan."""
    assert timeline.zero is not None
    if (timeline.half_life or 0) > 12 * 3600:
        timeline.facts.doubts["injection time"] = "the injection has no date, and this nuclide is scanned for days"
        raise timeline.facts.missing("injection time")
    latest = (0.0 if timeline.start is None else float(timeline.start.min())) + 3600
    return latest - (latest - (moment - timeline.zero).total_seconds()) % 86400
