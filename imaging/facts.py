"""Where each fact about a scan came from, and why a missing one could not be read."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Generic, Self, TypeVar

from tracermap.imaging.errors import InputError

T = TypeVar("T", covariant=True)

WAYS_OUT = {
    "frame times": "Give a table of them with --frames or, for therapy scans, give --times.",
    "frame durations": "Give a table of frame times with --frames.",
    "injection time": "Give it with --injected-at, as in 2024-03-01T10:00:00.",
    "decay reference": "Say what it is with --decay-corrected-to.",
    "nuclide": "Give it with --nuclide, as in C-11.",
    "units": "Give them with --units, as in Bq/mL, or for counts give --calibration.",
    "injected activity": "Give it with --activity, as in 7400MBq.",
    "body weight": "Give it with --weight, as in 70kg.",
}


@dataclass(frozen=True)
class Fact(Generic[T]):
    """What a reader found: a value with its origin, or None with the reason."""

    value: T | None
    origin: str = ""
    problem: str = ""


@dataclass(frozen=True)
class Facts:
    """The origins of a file's facts, by the names of `WAYS_OUT`. A missing fact is an error only once it is needed."""

    source: str
    origins: Mapping[str, str] = field(default_factory=dict)
    problems: Mapping[str, str] = field(default_factory=dict)
    warnings: tuple[str, ...] = ()
    overridden: Mapping[str, str] = field(default_factory=dict)
    """What the file said, where an option took its place."""

    def noting(self, found: Mapping[str, Fact[Any]], *warnings: str) -> Self:
        return replace(
            self,
            origins={**self.origins, **{name: fact.origin for name, fact in found.items() if fact.origin}},
            problems={**self.problems, **{name: fact.problem for name, fact in found.items() if fact.problem}},
            warnings=(*self.warnings, *warnings),
        )

    def overriding(self, name: str, option: str, before: object) -> Self:
        said = {} if before is None else {name: f"{before} ({self.origins.get(name, 'file')})"}
        return replace(
            self,
            origins={**self.origins, name: option},
            problems={other: problem for other, problem in self.problems.items() if other != name},
            overridden={**self.overridden, **said},
        )

    def missing(self, name: str, problem: str = "") -> InputError:
        """The refusal for want of a fact. What the reader found wrong with it comes before `problem`."""
        cause = self.problems.get(name) or problem or f"it does not state its {name}"
        return InputError(self.source, f"{cause}. {WAYS_OUT[name]}")
