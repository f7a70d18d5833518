"""When an image or table was measured, and to what moment its decay was corrected."""

from dataclasses import dataclass, replace
from datetime import datetime, time, timedelta
from enum import Enum
from typing import NamedTuple, Self

import numpy as np

from tracermap.imaging.dates import DAY_S
from tracermap.imaging.errors import InputError
from tracermap.imaging.facts import WAYS_OUT, Fact, Facts
from tracermap.imaging.grid import Array

_OVERLAP_S = 0.6
"""Clock times are often rounded to the second."""
SAME_DECAY = 0.01
"""Two decay references count as one if their corrections differ by less than this."""


class Decay(Enum):
    INJECTION = "injection"
    TIME = "a stated time"
    NONE = "none"


class Correction(NamedTuple):
    decay: Decay
    time: Array | None = None
    """For `Decay.TIME`, that time for each frame and slice."""


class Isotope(NamedTuple):
    """A file may give a half-life that is no known nuclide's."""

    name: str | None
    half_life: float


@dataclass(frozen=True)
class Timeline:
    """Times are seconds from an arbitrary zero, shaped (frames, slices). None means not stated."""

    facts: Facts
    start: Array | None = None
    duration: Array | None = None
    injection: float | None = None
    zero: datetime | None = None
    """The clock at time zero. Its year is 1 where only the time of day is known."""
    decay: Decay | None = None
    decay_time: Array | None = None
    half_life: float | None = None
    nuclide: str | None = None
    zone: timedelta | None = None
    """The offset of that clock from UTC."""

    @classmethod
    def of(
        cls,
        source: str,
        zero: datetime | None,
        start: Fact[Array],
        duration: Fact[Array],
        injection: Fact[float],
        correction: Fact[Correction],
        isotope: Fact[Isotope],
    ) -> Self:
        """From what a reader found."""
        found = {"frame times": start, "frame durations": duration, "injection time": injection}
        facts = Facts(source).noting({**found, "decay reference": correction, "nuclide": isotope})
        decay, decay_time = correction.value or (None, None)
        nuclide, half_life = isotope.value or (None, None)
        return cls(facts, start.value, duration.value, injection.value, zero, decay, decay_time, half_life, nuclide)

    def with_times(self, start: Array, duration: Array | None, shape: tuple[int, ...], origin: str) -> Self:
        """Give each frame its start in seconds from injection. A decay reference keeps its place against the scan."""
        old, new = self.start, np.broadcast_to(np.array(start, float)[:, None], shape)
        before = None if old is None or self.injection is None else (old.min(axis=1) - self.injection).tolist()
        facts = self.facts.overriding("frame times", origin, before and f"starts at {before} s")
        facts = facts.noting({"injection time": Fact(0.0, f"time zero of {origin}")})
        if duration is None and old is not None:
            new = new + old - old.min(axis=1, keepdims=True)
        shift = -(self.injection or 0) if old is None else new.min() - old.min()
        zero = self.zero - timedelta(seconds=shift) if self.zero and old is not None else self.zero
        decay_time = self.decay_time
        if decay_time is not None:
            decay_time = decay_time + (new - old if old is not None and np.ptp(decay_time) else shift)
        durations = self.duration if duration is None else np.broadcast_to(duration[:, None], shape)
        return replace(
            self, facts=facts, start=new, duration=durations, injection=0.0, zero=zero, decay_time=decay_time
        )

    def assuming(self, decay: Decay, origin: str) -> Self:
        """With this decay reference, unless one was stated. One that the file contradicts has an origin too."""
        if self.decay is not None or "decay reference" in self.facts.origins:
            return self
        return replace(self, decay=decay, facts=self.facts.noting({"decay reference": Fact(decay, origin)}))

    def injected_at(self, injection: float) -> Self:
        """With another injection time. Values that the scanner corrected to the old one stay corrected to that."""
        old, by_convention = self.injection, self.facts.origins.get("decay reference", "").startswith("convention")
        if self.decay is not Decay.INJECTION or by_convention or old is None or self.start is None:
            return replace(self, injection=injection)
        # A date that is wrong by days was changed after the reconstruction, as anonymisers do.
        if not 1 < abs(injection - old) < DAY_S / 2:
            return replace(self, injection=injection)
        return replace(self, injection=injection, decay=Decay.TIME, decay_time=np.full(self.start.shape, old))

    @property
    def injection_clock(self) -> datetime | None:
        """The date and time of the injection on the scanner's clock, if both are known."""
        if self.zero is None or self.zero.year == 1 or self.injection is None:
            return None
        return self.zero + timedelta(seconds=self.injection)

    def frames(self) -> tuple[Array, Array]:
        """Starts and durations, checked."""
        if self.start is None:
            raise self.facts.missing("frame times")
        if self.duration is None:
            raise self.facts.missing("frame durations")
        if not (np.isfinite(self.start).all() and np.all(self.duration > 0) and np.isfinite(self.duration).all()):
            raise InputError(self.facts.source, f"a frame has no start or no length. {WAYS_OUT['frame durations']}")
        overlap = self.start[:-1] + self.duration[:-1] - self.start[1:]
        allowed = np.minimum(_OVERLAP_S + 0.5 * (self.duration[:-1] >= 5), self.duration[:-1] / 2)
        if np.any(overlap > allowed):
            frame = int(np.argmax(np.any(overlap > allowed, axis=1)))
            ends = np.allclose(self.duration[:-1], self.start[1:], atol=1)
            raise InputError(
                self.facts.source,
                f"frames {frame + 1} and {frame + 2} overlap by {overlap[frame].max():g} s"
                f"{' (the durations look like end times)' * ends}. Correct the timing, or give a table with --frames.",
            )
        return self.start, self.duration

    def injected(self) -> float:
        if self.injection is None:
            raise self.facts.missing("injection time")
        return self.injection

    def since_injection(self) -> tuple[Array, Array]:
        """Frame starts and ends."""
        start, duration = self.frames()
        if np.max(start + duration) <= self.injected():
            raise InputError(self.facts.source, f"the scan ends before the injection. {WAYS_OUT['injection time']}")
        return start - self.injected(), start + duration - self.injected()

    @property
    def decay_rate(self) -> float:
        """Per second. The file's own half-life comes first, since that is what undoes the scanner's correction."""
        if self.half_life is None:
            raise self.facts.missing("nuclide")
        return float(np.log(2) / self.half_life)

    def to_injection(self) -> Array | float:
        """The factor that makes stored values corrected to the time of injection."""
        if self.decay is None:
            raise self.facts.missing("decay reference")
        if self.decay is Decay.INJECTION:
            return 1.0
        if self.start is None:
            raise self.facts.missing("frame times")
        reference = self.decay_time
        if reference is None:
            reference = self.start + average_time(
                0 * self.start if self.duration is None else self.duration, self.decay_rate
            )
        elapsed = reference - self.injected()
        if np.max(np.abs(elapsed)) < 0.01:
            return 1.0
        if np.max(np.abs(elapsed)) * self.decay_rate > 25 * np.log(2):
            raise InputError(
                self.facts.source,
                "it was scanned over 25 half-lives from its injection. Check --injected-at and --nuclide.",
            )
        return np.asarray(np.exp(self.decay_rate * elapsed))

    @property
    def injection_text(self) -> str | None:
        if self.injection is None or self.start is None:
            return None
        return f"{self.start.min() - self.injection:g} s before the scan"

    @property
    def decay_text(self) -> str | None:
        if self.decay is not Decay.TIME or self.decay_time is None or self.start is None:
            return self.decay.value if self.decay else None
        if np.ptp(self.decay_time) > 0.01:
            return "each frame's start"
        offset = float(self.decay_time.min() - self.start.min())
        return "scan start" if abs(offset) < 0.5 else f"{offset:+.1f} s from scan start"


def same_day_injection(clock: time, zero: datetime, scan_start: float, half_life: float | None) -> Fact[float]:
    """Seconds from zero to an injection whose date is unknown: the last such time before an hour into the scan."""
    if (half_life or 0) > 12 * 3600:
        return Fact(None, problem="the injection has no date, and this nuclide is scanned for days")
    latest = float(scan_start) + 3600
    return Fact(latest - (latest - (datetime.combine(zero, clock) - zero).total_seconds()) % DAY_S)


def average_time(duration: Array, decay_rate: float) -> Array:
    """When, after a frame's start, a decaying source has its mean activity over the frame. DICOM calls it Tave."""
    x = np.maximum(decay_rate * duration, 1e-12)
    return np.asarray(np.where(x < 1e-5, duration / 2, np.log(x / -np.expm1(-x)) / decay_rate))


def implied_reference(
    factor: Array | None, start: Array | None, duration: Array | None, half_life: float | None
) -> Array | None:
    """The moment to which each frame's decay factor corrects it. None for factors that are missing, or dummies."""
    if factor is None or factor.min() <= 0 or factor.max() <= 1 or start is None or duration is None or not half_life:
        return None
    rate = float(np.log(2)) / half_life
    return np.asarray(start + average_time(duration, rate) - np.log(factor) / rate)
