"""When an image or table was measured, and to what moment its decay was corrected."""

from dataclasses import dataclass, field
from datetime import datetime
from enum import Enum

import numpy as np

from tracermap.imaging.errors import InputError
from tracermap.imaging.grid import Array

_WAYS_OUT = {
    "frame times": "Give a table of them with --frames or, for therapy scans, give --times.",
    "frame durations": "Give a table of frame times with --frames.",
    "injection time": "Give it with --injected-at, as in 2024-03-01T10:00:00.",
    "decay reference": "Say what it is with --decay-corrected-to.",
    "nuclide": "Give it with --nuclide, as in C-11.",
    "units": "Give them with --units, as in Bq/mL, or for counts give --calibration.",
    "injected activity": "Give it with --activity, as in 7400MBq.",
    "body weight": "Give it with --weight, as in 70kg.",
}
_OVERLAP_S = 0.6
"""Clock times are often rounded to the second."""


class Decay(Enum):
    INJECTION = "injection"
    TIME = "a stated time"
    NONE = "none"


@dataclass
class Facts:
    """Where each fact came from, and why a missing one could not be read."""

    source: str
    origins: dict[str, str] = field(default_factory=dict)
    doubts: dict[str, str] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    overridden: dict[str, str] = field(default_factory=dict)
    """What the file said, where an option took its place."""

    def missing(self, fact: str) -> InputError:
        return InputError(self.source, f"{self.doubts.get(fact, f'it does not state its {fact}')}. {_WAYS_OUT[fact]}")

    def override(self, fact: str, option: str, before: object) -> None:
        if before is not None:
            self.overridden[fact] = f"{before} ({self.origins.get(fact, 'file')})"
        self.origins[fact] = option
        self.doubts.pop(fact, None)


@dataclass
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

    def frames(self) -> tuple[Array, Array]:
        """Starts and durations, checked."""
        if self.start is None:
            raise self.facts.missing("frame times")
        if self.duration is None:
            raise self.facts.missing("frame durations")
        if not (np.isfinite(self.start).all() and np.all(self.duration > 0) and np.isfinite(self.duration).all()):
            raise InputError(self.facts.source, f"a frame has no start or no length. {_WAYS_OUT['frame durations']}")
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
            raise InputError(self.facts.source, f"the scan ends before the injection. {_WAYS_OUT['injection time']}")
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
    def decay_text(self) -> str | None:
        if self.decay is not Decay.TIME or self.decay_time is None or self.start is None:
            return self.decay.value if self.decay else None
        if np.ptp(self.decay_time) > 0.01:
            return "each frame's start"
        offset = float(self.decay_time.min() - self.start.min())
        return "scan start" if abs(offset) < 0.5 else f"{offset:+.1f} s from scan start"


def average_time(duration: Array, decay_rate: float) -> Array:
    """When, after a frame's start, a decaying source has its mean activity over the frame. DICOM calls it Tave."""
    x = np.maximum(decay_rate * duration, 1e-12)
    return np.asarray(np.where(x < 1e-5, duration / 2, np.log(x / -np.expm1(-x)) / decay_rate))
