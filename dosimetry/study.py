"""What all curves of a therapy study share, and the base of the models that are prepared from it."""

from abc import abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from enum import Enum
from typing import Any, ClassVar

import numpy as np

from tracermap.dosimetry.prior import Prior
from tracermap.kinetics.model import Array, Block, Fit, Model, ModelError, Quantity, Status

Arrays = dict[str, Array]
Store = Callable[[dict[str, Any], Callable[[], Arrays]], Arrays]
"""Given a description of some training and a function that does it, returns the result, from a cache if it can."""

TIAC = Quantity("tiac", "h/mL", "TIAc")
CLASS = Quantity("model", "1 mono, 2 bi, 3 uptake", "Class of curve")
EXTRAPOLATED = Quantity("extrapolated", "1", "Share of TIAc beyond the last scan")

ML_PAPER = (
    "Fit of biokinetic data in molecular radiotherapy: a machine learning approach. EJNMMI Physics 2024;11:19, "
    "doi:10.1186/s40658-024-00623-5."
)


class Kind(Enum):
    ORGAN = "organ"
    """Any region or voxel. Its amplitude is free."""
    WHOLE_BODY = "whole-body"
    """A fraction of the injected activity that starts at exactly 1."""
    RELATIVE = "relative"
    """The whole body, scaled to its first reading and so carrying that reading's error."""


@dataclass(frozen=True)
class Schedule:
    hours: Array
    """In ascending order. Times may repeat."""
    kind: Kind = Kind.ORGAN

    @property
    def distinct(self) -> int:
        return len(np.unique(self.hours))


def _uncached(_: dict[str, Any], train: Callable[[], Arrays]) -> Arrays:
    return train()


@dataclass(frozen=True)
class Study:
    sample: list[Block[Schedule]]
    """A table's curves, or patches from all over the images. Values are the activity present; NaN is missing."""
    decay_rate: float
    """The nuclide's, per hour. No curve may fall more slowly."""
    priors: dict[Kind, Prior] = field(default_factory=dict)
    weighted: bool = True
    store: Store = _uncached


class TherapyModel(Model[Schedule]):
    fewest_readings: ClassVar[int] = 1
    outputs: tuple[Quantity, ...] = (TIAC, CLASS, EXTRAPOLATED)

    def __init__(self, study: Study) -> None:
        self.study, self.estimated = study, {}
        most = max((part.timing.distinct for block in study.sample for _, part in complete_parts(block)), default=0)
        if most < self.fewest_readings:
            raise ModelError(
                f"{self.title} needs readings at {self.fewest_readings} different times, and there are too few points: "
                f"{most}. Add readings, or use the default --method ml, which works from one."
            )

    @abstractmethod
    def fit_complete(self, block: Block[Schedule]) -> Fit:
        """Fit curves that have every reading of their schedule."""

    def fit(self, block: Block[Schedule]) -> Fit:
        wanted = np.arange(block.curves.shape[1])[block.layout.wanted if block.layout else slice(None)]
        fit = Fit.of({quantity.name: np.full(len(wanted), np.nan) for quantity in self.outputs})
        fit.status[:] = Status.MISSING_DATA
        for members, part in complete_parts(block):
            core = part.layout.wanted if part.layout else slice(None)
            if not len(place := members[core] - wanted[0]):
                continue
            if part.timing.distinct < self.fewest_readings:
                fit.status[place] = Status.TOO_FEW_POINTS
                continue
            found = self.fit_complete(part if self.halo else Block(part.curves[:, core], part.timing, part.layout))
            found.flag(part.curves[:, core].max(axis=0) <= 0, Status.NO_SIGNAL).require_positive("tiac")
            if block.layout and len(part.curves) < len(block.curves):
                found.flag(np.ones(len(place), bool), Status.FEWER_SCANS)
            fit.status[place] = found.status
            for name in fit.values if block.layout else found.values:
                fit.values.setdefault(name, np.full(len(wanted), np.nan))[place] = found.values[name]
        return fit

    def __getstate__(self) -> dict[str, Any]:
        # Workers on a cluster need what was derived from the sample, not the sample.
        return {**self.__dict__, "study": replace(self.study, sample=[])}


def complete_parts(block: Block[Schedule]) -> Iterator[tuple[Array, Block[Schedule]]]:
    """The block's curves grouped by which readings they have, each group with its columns in the block."""
    known = np.isfinite(block.curves)
    if known.all():
        yield np.arange(known.shape[1]), block
        return
    packed = np.ascontiguousarray(np.packbits(known, axis=0).T)
    _, examples, group = np.unique(packed.view(f"V{packed.shape[1]}")[:, 0], return_index=True, return_inverse=True)
    for index, example in enumerate(examples):
        members, readings, layout = np.flatnonzero(group == index), known[:, example], block.layout
        if layout is not None:
            mask = np.zeros_like(layout.mask)
            mask[layout.mask] = group == index
            layout = replace(layout, mask=mask)
        if readings.any():
            timing = replace(block.timing, hours=block.timing.hours[readings])
            yield members, Block(block.curves[np.ix_(readings, members)], timing, layout)
