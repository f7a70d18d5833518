"""Therapy curves, of a table or of an image's regions, and their fits."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from tracermap.dosimetry.time_activity.study import Schedule, TherapyModel
from tracermap.imaging.grid import Array
from tracermap.kinetics.core.contract import Fit
from tracermap.kinetics.core.curves import Curves
from tracermap.kinetics.core.status import Status

_MOST_EXCESS = 1.3


@dataclass(frozen=True)
class TimeActivityCurve:
    name: str
    schedule: Schedule
    values: Array
    """The activity present, as a fraction of that injected where that is known, and otherwise in MBq."""
    is_fraction: bool = True
    per_ml: bool = False
    injected_mbq: float | None = None

    def is_impossible(self, integral: float, decay_rate: float) -> bool:
        """More decays than the injected or measured activity can give."""
        return self.is_fraction and not self.per_ml and integral * decay_rate > _MOST_EXCESS * max(1, self.values.max())

    @property
    def units(self) -> str:
        return ("FIA" if self.is_fraction else "MBq") + ("/mL" if self.per_ml else "")


@dataclass(frozen=True)
class CurveFit:
    """One curve's share of a `Fit`."""

    values: dict[str, float]
    status: Status

    def predict(self, model: TherapyModel, schedule: Schedule) -> Array:
        unmeasured = np.full((len(schedule.hours), 1), np.nan)
        if not self.status.has_value:
            return unmeasured[:, 0]
        fit = Fit.of({name: np.array([value]) for name, value in self.values.items()})
        return model.predict(fit, Curves(unmeasured, schedule))[:, 0]


def by_schedule(curves: list[TimeActivityCurve]) -> list[tuple[list[int], Curves[Schedule]]]:
    """The curves that have readings, in groups that share a schedule, each with the indices of its members."""
    groups = defaultdict(list)
    for index, curve in enumerate(curves):
        if len(curve.values):
            groups[curve.schedule.hours.tobytes(), curve.schedule.kind].append(index)
    return [
        (members, Curves(np.column_stack([curves[index].values for index in members]), curves[members[0]].schedule))
        for members in groups.values()
    ]


def fit_each(
    curves: list[TimeActivityCurve], fit: Callable[[Curves[Schedule]], Fit], decay_rate: float
) -> list[CurveFit]:
    results = [CurveFit({}, Status.MISSING_DATA)] * len(curves)
    for members, group in by_schedule(curves):
        found = fit(group)
        columns = np.transpose(list(found.values.values())).tolist()
        for index, numbers, code in zip(members, columns, found.status.tolist(), strict=True):
            values = dict(zip(found.values, numbers, strict=True))
            is_impossible = curves[index].is_impossible(values["tiac"], decay_rate)
            results[index] = CurveFit({}, Status.NOT_PHYSICAL) if is_impossible else CurveFit(values, Status(code))
    return results
