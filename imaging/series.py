"""An image as a reader found it, and the conversions that its facts allow."""

from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from tracermap.imaging.errors import InputError
from tracermap.imaging.facts import Fact, Facts
from tracermap.imaging.grid import Array, Grid
from tracermap.imaging.redaction import redacted
from tracermap.imaging.timeline import Decay, Timeline
from tracermap.imaging.units import factor_to
from tracermap.imaging.voxels import Gathered, Voxels, scaled

if TYPE_CHECKING:
    from pydicom import Dataset

SUV = "SUVbw"
MOST_FRAMES = 4096
_SAME_INJECTION = timedelta(minutes=5)


@dataclass(frozen=True, repr=False)
class Patient:
    """Kept only to tell patients apart, and to keep their details out of what is written."""

    identifier: str = ""
    name: str = ""
    birth_date: str = ""

    def differs_from(self, other: "Patient") -> bool:
        if self.identifier and other.identifier:
            return self.identifier != other.identifier
        return bool(self.name and other.name) and self.name.lower() != other.name.lower()

    def redact(self, text: str) -> str:
        """For a header's free text only. Our own words may be a name by chance."""
        return redacted(text, self.name, self.identifier, self.birth_date)


class AssumedAxes(NamedTuple):
    """Which way the stored axes were taken to run, in a format that has no orientation."""

    towards: str
    doubt: str = ""
    """Why that may be wrong."""
    must_be_given: bool = False


@dataclass(frozen=True)
class Series:
    grid: Grid
    voxels: Voxels
    """As stored, after the file's own scaling."""
    timeline: Timeline
    files: list[Path] = field(default_factory=list)
    kind: str = "NIfTI"
    modality: str = ""
    units: str | None = None
    activity: float | None = None
    """Injected, in Bq."""
    weight: float | None = None
    """kg."""
    patient: Patient = Patient()
    dicom: "Dataset | None" = None
    """A header to derive DICOM output from."""
    frame_of_reference: str | None = None
    sidecar: dict[str, Any] = field(default_factory=dict)
    keep_alive: object = None
    """Scratch files that the voxels are read from."""
    tracer: str = field(default="", repr=False)
    """Its name, where one is stated. It is free text, so only `convert` and `tacs` pass it on."""
    assumed_axes: AssumedAxes | None = None
    protocol: dict[str, Any] = field(default_factory=dict, repr=False)
    """What a header says of scanner, tracer and reconstruction, under BIDS's keys."""

    @property
    def facts(self) -> Facts:
        return self.timeline.facts

    def with_facts(self, facts: Facts) -> "Series":
        return replace(self, timeline=replace(self.timeline, facts=facts))

    @property
    def source(self) -> str:
        return self.facts.source

    @property
    def is_quantitative(self) -> bool:
        return self.units == SUV or factor_to(self.units, "Bq/mL") is not None

    def injected_activity(self) -> float:
        if self.activity is None:
            raise self.facts.missing("injected activity")
        return self.activity

    def to_becquerel(self) -> Array | float:
        """The factor that makes stored values Bq/mL, at their own decay reference."""
        if self.units == SUV:
            self.timeline.injected()
            return self._activity_per_gram() / self.timeline.to_injection()
        if (factor := factor_to(self.units, "Bq/mL")) is None:
            problem = f"its units are {self.units!r}, not an activity concentration" if self.units else ""
            raise self.facts.missing("units", problem)
        return factor

    def to_suv(self) -> Array | float:
        return (
            1.0 if self.units == SUV else self.to_becquerel() * self.timeline.to_injection() / self._activity_per_gram()
        )

    def corrected(self) -> Voxels:
        """Bq/mL, decay-corrected to injection."""
        return scaled(self.voxels, self.to_becquerel() * self.timeline.to_injection())

    def _activity_per_gram(self) -> float:
        if self.weight is None:
            raise self.facts.missing("body weight")
        return self.injected_activity() / (1000 * self.weight)


def of_one_injection(parts: list[Series]) -> list[Series]:
    """The scans, timed from the same moment. Those of different patients, nuclides or injections are refused."""
    parts = _across_a_change_of_clocks(parts)
    first = parts[0]
    for other in parts[1:]:
        a, b, cause = first.timeline, other.timeline, None
        if first.patient.differs_from(other.patient):
            cause = "another patient"
        elif a.half_life and b.half_life and abs(a.half_life / b.half_life - 1) > 0.02:
            cause = f"another nuclide ({b.nuclide}, not {a.nuclide})"
        elif first.activity and other.activity and abs(first.activity / other.activity - 1) > 0.02:
            cause = (
                f"another injection ({other.activity / 1e6:.0f} MBq, not {first.activity / 1e6:.0f}; see --activity)"
            )
        elif a.injection_clock and b.injection_clock:
            apart = b.injection_clock - a.injection_clock - _clock_change(a, b)
            if abs(apart) > _SAME_INJECTION:
                cause = f"another injection ({abs(apart) / timedelta(hours=1):.1f} h apart; see --injected-at)"
        if cause:
            raise InputError(other.source, f"it is of {cause}, unlike {first.source}. Give scans of one injection.")
    return parts


def _clock_change(earlier: Timeline, later: Timeline) -> timedelta:
    return timedelta() if earlier.zone is None or later.zone is None else later.zone - earlier.zone


def _across_a_change_of_clocks(parts: list[Series]) -> list[Series]:
    """An injection time that was copied to every scan without its offset is on the clock of the earliest scan."""
    dated = [part.timeline for part in parts if part.timeline.injection_clock and part.timeline.zone is not None]
    if not dated:
        return parts
    first, settled = min(dated, key=lambda timeline: timeline.zero or datetime.max), []
    for part in parts:
        own, change = part.timeline, _clock_change(first, part.timeline)
        clock, true_clock = own.injection_clock, first.injection_clock
        if change and clock and true_clock and abs(clock - true_clock) <= _SAME_INJECTION:
            part = replace(part, timeline=own.injected_at(own.injected() + change.total_seconds()))
        settled.append(part)
    return settled


def join(parts: list[Series]) -> Series:
    """One dynamic study from several series or runs. Gaps stay, and decay is corrected to injection."""
    if len(parts) == 1:
        return parts[0]
    parts = sorted(of_one_injection(parts), key=lambda part: float(part.timeline.since_injection()[0].min()))
    first = parts[0]
    for part in parts:
        if not part.grid.matches(first.grid):
            raise InputError(part.source, f"it is on another grid than {first.source}. Resample the runs to one grid.")
    start, end = np.concatenate([part.timeline.since_injection() for part in parts], axis=1)
    facts = replace(first.facts, warnings=tuple(warning for part in parts for warning in part.facts.warnings))
    facts = facts.noting(
        {"decay reference": Fact(Decay.INJECTION, f"{len(parts)} series, each corrected to injection")}
    )
    zero = first.timeline.zero and first.timeline.zero + timedelta(seconds=first.timeline.injected())
    timeline = replace(
        first.timeline, facts=facts, start=start, duration=end - start, injection=0.0, zero=zero, decay=Decay.INJECTION
    )
    timeline.frames()
    in_suv = all(part.units == SUV for part in parts)
    corrected = [part.voxels if in_suv else part.corrected() for part in parts]
    return replace(
        first,
        voxels=Gathered([(voxels, frame) for voxels in corrected for frame in range(voxels.shape[0])]),
        timeline=timeline,
        files=list(dict.fromkeys(file for part in parts for file in part.files)),
        units=SUV if in_suv else "Bq/mL",
        keep_alive=parts,
        tracer=next((part.tracer for part in parts if part.tracer), ""),
    )
