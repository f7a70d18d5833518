"""What all curves of a therapy study share, and the base of the models that are prepared from it."""

from abc import abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from enum import Enum
from typing import Any, ClassVar

import numpy as np

from tracermap.dosimetry.time_activity.exponentials import Exponentials
from tracermap.dosimetry.time_activity.prior import Prior
from tracermap.kinetics.core.contract import Fit, Model, Quantity
from tracermap.kinetics.core.curves import Array, Curves, VoxelCurves
from tracermap.kinetics.core.errors import ModelError
from tracermap.kinetics.core.status import Status

Arrays = dict[str, Array]
TrainingCache = Callable[[dict[str, Any], Callable[[], Arrays]], Arrays]
"""Given a description of some training and a function that does it, returns the result, from a store if it can."""

TIAC = Quantity("tiac", "h/mL", "TIAc")
CLASS = Quantity("model", "1 mono, 2 bi, 3 uptake", "Class of curve")
EXTRAPOLATED = Quantity("extrapolated", "1", "Share of TIAc beyond the last scan")

ML_PAPER = (
    "Fit of biokinetic data in molecular radiotherapy: a machine learning approach. EJNMMI Physics 2024;11:19, "
    "doi:10.1186/s40658-024-00623-5."
)


class Kind(Enum):
    """What a therapy curve is of.

    `ORGAN` is any region or voxel, and its amplitude is free. `WHOLE_BODY` is a fraction of the injected activity that
    starts at exactly 1. `RELATIVE` is the whole body scaled to its first reading, and so carries that reading's error.
    `BLOOD` has a free amplitude, and usually falls in two or three phases.
    """

    ORGAN = "organ"
    WHOLE_BODY = "whole-body"
    RELATIVE = "relative"
    BLOOD = "blood"

    @property
    def is_whole_body(self) -> bool:
        """Whether such a curve starts with all that was injected, and so can only fall."""
        return self in (Kind.WHOLE_BODY, Kind.RELATIVE)


@dataclass(frozen=True)
class Schedule:
    """When therapy curves were measured.

    Parameters
    ----------
    hours : ndarray, shape (readings,)
        Hours from injection, in ascending order. Times may repeat.
    kind : Kind
        What the curves are of.
    injected : float
        All that was injected, in the readings' unit, where that is known. No curve holds more.
    """

    hours: Array
    kind: Kind = Kind.ORGAN
    injected: float = np.inf

    @property
    def distinct(self) -> int:
        """How many different times there are."""
        return len(np.unique(self.hours))


@dataclass(frozen=True)
class TherapyStudy:
    """What a therapy model is prepared from.

    Parameters
    ----------
    sample : sequence of Curves
        A table's curves, or patches from all over the images. Values are the activity present, and NaN is missing.
    decay_rate : float
        The nuclide's decay constant per hour. No curve may fall more slowly.
    priors : dict of Kind to Prior
        The curves to expect.
    cache : callable
        Keeps what a model has trained.
    """

    sample: Sequence[Curves[Schedule]]
    decay_rate: float
    priors: Mapping[Kind, Prior]
    cache: TrainingCache

    def __reduce__(self) -> tuple[Any, ...]:
        # Workers on a cluster need what was derived from the sample, not the sample.
        return TherapyStudy, ([], self.decay_rate, self.priors, self.cache)


class TherapyModel(Model[Schedule]):
    """The base of every therapy model. A subclass sets the attributes below, and writes `fit_complete`.

    Parameters
    ----------
    study : TherapyStudy
        What all curves share. A subclass takes a keyword for each of its `options` after it.

    Attributes
    ----------
    title : str
        The model's name in a report.
    summary : str
        One sentence for the report's methods paragraph.
    citation : str
        The source of the method.
    outputs : tuple of Quantity
        What `fit_complete` returns. The first is `TIAC`, the curve's integral from injection on.
    options : tuple of ModelOption
        The options that users can give the model.
    fewest_readings : int
        The number of different times that a curve needs.
    uses_priors : bool
        Whether the study's priors have any say in the results.
    """

    fewest_readings: ClassVar[int] = 1
    uses_priors: ClassVar[bool] = True
    outputs: tuple[Quantity, ...] = (TIAC, CLASS, EXTRAPOLATED)

    def __init__(self, study: TherapyStudy) -> None:
        self.study = study
        most = max((part.timing.distinct for each in study.sample for _, part in complete_parts(each)), default=0)
        if most < self.fewest_readings:
            raise ModelError(
                f"{self.title} needs readings at {self.fewest_readings} different times, and there are too few points: "
                f"{most}. Add readings, or use the default method, ml, which works from one.",
                "method",
            )

    @abstractmethod
    def fit_complete(self, curves: Curves[Schedule]) -> Fit:
        """Fit curves that have every reading of their schedule.

        Parameters
        ----------
        curves : Curves
            The activity present at each reading.

        Returns
        -------
        Fit
            A value of each output and a status for each curve.
        """

    def fit_complete_voxels(self, voxels: VoxelCurves[Schedule]) -> Fit:
        """Fit voxels that lie within every scan of their schedule. By default each is fitted as a region would be.

        Parameters
        ----------
        voxels : VoxelCurves
            The activity present at each scan, with `layout` to say where the voxels lie.

        Returns
        -------
        Fit
            Values for the voxels of the layout's core.
        """
        return self.fit_complete(voxels)

    def fit(self, curves: Curves[Schedule]) -> Fit:
        parts = [
            (members, self._checked(self.fit_complete, part, part.values)) for members, part in complete_parts(curves)
        ]
        return self._gathered(curves.count, parts)

    def fit_voxels(self, voxels: VoxelCurves[Schedule]) -> Fit:
        wanted, parts = voxels.layout.core_voxels, []
        for members, part in complete_voxel_parts(voxels):
            core = part.layout.core_voxels
            if core.stop > core.start:
                fit = self._checked(self.fit_complete_voxels, part, part.values[:, core])
                fit = fit.flag(np.full(len(fit.status), len(part.values) < len(voxels.values)), Status.FEWER_SCANS)
                maps = {name: fit.values[name] for name in (quantity.name for quantity in self.outputs)}
                parts.append((members[core] - wanted.start, Fit(maps, fit.status)))
        return self._gathered(wanted.stop - wanted.start, parts)

    def predict(self, fit: Fit, curves: Curves[Schedule]) -> Array:
        if "amplitude" not in fit.values:
            return np.full((len(curves.timing.hours), len(fit.status)), np.nan)
        return Exponentials.from_values(fit.values)(curves.timing.hours)

    def _checked(self, fit_part: Callable[[Any], Fit], part: Curves[Schedule], readings: Array) -> Fit:
        if part.timing.distinct < self.fewest_readings:
            return self._without_values(readings.shape[1], Status.TOO_FEW_POINTS)
        return fit_part(part).flag(readings.max(axis=0) <= 0, Status.NO_SIGNAL).require_positive("tiac")

    def _without_values(self, count: int, status: Status) -> Fit:
        return Fit({q.name: np.full(count, np.nan) for q in self.outputs}, np.full(count, status, np.uint8))

    def _gathered(self, count: int, parts: list[tuple[Array, Fit]]) -> Fit:
        """One fit from those of groups of the curves. A curve in no group has no readings."""
        empty = self._without_values(count, Status.MISSING_DATA)
        values, status = dict(empty.values), empty.status
        for members, fit in parts:
            status[members] = fit.status
            for name, found in fit.values.items():
                values.setdefault(name, np.full(count, np.nan))[members] = found
        return Fit(values, status)


def complete_parts(curves: Curves[Schedule]) -> Iterator[tuple[Array, Curves[Schedule]]]:
    """The curves grouped by which readings they have, each group with the indices of its members."""
    known = np.isfinite(curves.values)
    if known.all():
        yield np.arange(curves.count), curves
        return
    packed = np.ascontiguousarray(np.packbits(known, axis=0).T)
    _, examples, group = np.unique(packed.view(f"V{packed.shape[1]}")[:, 0], return_index=True, return_inverse=True)
    for index, example in enumerate(examples):
        members, readings = np.flatnonzero(group == index), known[:, example]
        if readings.any():
            timing = replace(curves.timing, hours=curves.timing.hours[readings])
            yield members, Curves(curves.values[np.ix_(readings, members)], timing)


def complete_voxel_parts(voxels: VoxelCurves[Schedule]) -> Iterator[tuple[Array, VoxelCurves[Schedule]]]:
    """The same for voxels, each group with a layout of its own."""
    for members, part in complete_parts(voxels):
        layout = voxels.layout
        if part.count < voxels.count:
            mask = np.zeros(layout.mask.shape, bool)
            mask.flat[np.flatnonzero(layout.mask)[members]] = True
            layout = replace(layout, mask=mask)
        yield members, VoxelCurves(part.values, part.timing, layout)
