"""Therapy curves, of a table or of an image's regions, and their fits."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from tracermap.dosimetry.time_activity.regional import fit_regions
from tracermap.dosimetry.time_activity.study import Schedule, TherapyModel
from tracermap.imaging.errors import InputError
from tracermap.imaging.grid import Array
from tracermap.imaging.tables.therapy import TherapyCurve
from tracermap.kinetics.core.contract import Fit
from tracermap.kinetics.core.curves import Curves
from tracermap.kinetics.core.status import Status

PROBE_UNITS = ("cps", "uSv/h")
MOST_HELD = 1.5
"""Of the injected activity. No error of calibration gives more."""
_MOST_INJECTED_MBQ = 100e3
"""The largest therapies, with I-131 mIBG, stay under half of this."""
_MOST_EXCESS = 1.3


def check_injected(megabecquerels: float | None, source: str) -> None:
    if megabecquerels and megabecquerels > _MOST_INJECTED_MBQ:
        raise InputError(
            source,
            f"an injected activity of {megabecquerels / 1e3:g} GBq is over the limit of {_MOST_INJECTED_MBQ / 1e3:g} "
            "GBq, which is beyond any therapy. Check its unit, and give the right one with --activity.",
        )


@dataclass(frozen=True)
class TimeActivityCurve:
    name: str
    schedule: Schedule
    values: Array
    """The activity present, as a fraction of that injected where that is known, and otherwise in MBq."""
    is_fraction: bool = True
    per_ml: bool = False
    injected_mbq: float | None = None
    probe_scale: float | None = None
    """What a probe reads of all that was injected."""
    read: TherapyCurve | None = None
    """As a table gave it."""
    unscaled: "TimeActivityCurve | None" = None
    """Of a probe series that began too late for a TIAc: the readings over their first, for a time of release."""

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
            injected = 1.0 if curve.is_fraction and not curve.per_ml else np.inf
            groups[curve.schedule.hours.tobytes(), curve.schedule.kind, injected].append(index)
    return [
        (
            members,
            Curves(
                np.column_stack([curves[index].values for index in members]),
                replace(curves[members[0]].schedule, injected=injected),
            ),
        )
        for (*_, injected), members in groups.items()
    ]


def fit_curves(curves: list[TimeActivityCurve], model: TherapyModel) -> list[CurveFit]:
    """Each with a standard deviation."""
    return fit_each(curves, partial(fit_regions, model), model.study.decay_rate)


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
