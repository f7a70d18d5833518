"""What every model, PET or therapy, takes and returns. `tests/kinetics/test_contract.py` holds the PET ones to it."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field, replace
from enum import IntEnum
from typing import Any, ClassVar, Generic, Self, TypeVar

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Timing = TypeVar("Timing")


class ModelError(ValueError):
    """The data cannot support the model. The message gives the cause and the way out."""


class Status(IntEnum):
    """Why a curve has no value (1 to 6), or what qualifies the value that it has (10 and above)."""

    FITTED = 0
    OUTSIDE_MASK = 1
    MISSING_DATA = 2
    NO_SIGNAL = 3
    NOT_PHYSICAL = 4
    UNDETERMINED = 5
    TOO_FEW_POINTS = 6
    RATE_AT_BOUND = 10
    OUTSIDE_PRIOR = 11
    ONLY_MONO_TESTABLE = 12
    FEWER_SCANS = 13
    POOR_FIT = 14

    @property
    def text(self) -> str:
        return _STATUS_TEXT[self]

    @property
    def has_value(self) -> bool:
        return not Status.OUTSIDE_MASK <= self <= Status.TOO_FEW_POINTS


_STATUS_TEXT = {
    Status.FITTED: "fitted",
    Status.OUTSIDE_MASK: "outside the mask",
    Status.MISSING_DATA: "missing data",
    Status.NO_SIGNAL: "no signal",
    Status.NOT_PHYSICAL: "the fit gave no physical value",
    Status.UNDETERMINED: "not determined by this scan: irreversible tracer, or scan too short",
    Status.TOO_FEW_POINTS: "too few points for this method",
    Status.RATE_AT_BOUND: "a rate is at its bound",
    Status.OUTSIDE_PRIOR: "outside the prior: value from a weighted fit",
    Status.ONLY_MONO_TESTABLE: "too few points to test any curve but mono",
    Status.FEWER_SCANS: "outside some scans: value from the others",
    Status.POOR_FIT: "the model fits poorly",
}


@dataclass(frozen=True)
class Quantity:
    """Something a model estimates. Its name becomes a file and a column."""

    name: str
    units: str
    title: str

    @property
    def sd(self) -> "Quantity":
        return Quantity(f"{self.name}_sd", self.units, f"Standard deviation of {self.title}")


@dataclass(frozen=True)
class Layout:
    """Where a block's voxels lie: they are the true cells of `mask` (z, y, x), in order."""

    mask: Array
    spacing_mm: tuple[float, float, float]
    core: slice = field(default_factory=lambda: slice(None))
    """The slices to fit. The others are there only as neighbours."""

    @property
    def wanted(self) -> slice:
        first, last, _ = self.core.indices(len(self.mask))
        return slice(int(np.count_nonzero(self.mask[:first])), int(np.count_nonzero(self.mask[:last])))


@dataclass(frozen=True)
class Block(Generic[Timing]):
    """Curves, shaped (times, curves), that share their timing. A table has no layout."""

    curves: Array
    timing: Timing
    layout: Layout | None = None

    def having(self, curves: Array) -> Self:
        return replace(self, curves=curves)


@dataclass
class Fit:
    """Named values and a status for each curve and, for a table, the fitted curves."""

    values: dict[str, Array]
    status: Array
    fitted: Array | None = None

    @classmethod
    def of(cls, values: dict[str, Array], fitted: Array | None = None) -> Self:
        return cls(values, np.zeros(len(next(iter(values.values()))), np.uint8), fitted)

    def flag(self, where: Array, status: Status) -> Self:
        """Set a status. One without a value blanks the values, and the first such reason stands."""
        chosen = np.flatnonzero(where)
        now = self.status[chosen]
        chosen = chosen[(now == Status.FITTED) | ((now >= Status.RATE_AT_BOUND) & (not status.has_value))]
        self.status[chosen] = status
        if not status.has_value:
            for value in self.values.values():
                value[chosen] = np.nan
        return self

    def require_positive(self, name: str) -> Self:
        value = self.values[name]
        return self.flag(~((value > 0) & (value < np.inf)), Status.NOT_PHYSICAL)


class Model(ABC, Generic[Timing]):
    """Prepared once from what all curves share, then applied to any number of blocks."""

    title: ClassVar[str]
    summary: ClassVar[str]
    """One sentence for the report's methods paragraph."""
    citation: ClassVar[str]

    outputs: tuple[Quantity, ...]
    """What `fit` returns for voxels, the main quantity first. Tables may get more."""
    estimated: dict[str, Any]
    """Settings that the model took from the study, for the record."""
    halo: int = 0
    """Slices of neighbours that `fit` wants on each side."""

    @abstractmethod
    def fit(self, block: Block[Timing]) -> Fit: ...
