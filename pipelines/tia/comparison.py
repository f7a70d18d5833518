"""The curves that the report draws, each beside what other methods make of the same readings."""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from tracermap.dosimetry.registry import THERAPY_MODELS
from tracermap.dosimetry.time_activity.study import TherapyModel
from tracermap.imaging.tables.write import Row
from tracermap.kinetics.core.contract import option_values
from tracermap.kinetics.core.errors import ModelError
from tracermap.pipelines.options.methods import Method
from tracermap.pipelines.results.statuses import rows_to_draw
from tracermap.pipelines.results.tia import CurvePlot
from tracermap.pipelines.tia.curves import CurveFit, TimeActivityCurve, by_schedule, fit_each

_COMPARED = ("ml", "mono", "bi", "uptake", "aicc", "trapezoid")
_DRAWN = ("mono", "bi", "uptake")
_POINTS = 60

Fitted = tuple[TherapyModel, list[CurveFit]]


def curve_plots(curves: list[TimeActivityCurve], own: Fitted, method: Method, table: list[Row]) -> list[CurvePlot]:
    rows = rows_to_draw(table)
    shown, own = [curves[row] for row in rows], (own[0], [own[1][row] for row in rows])
    others = _other_fits(shown, own, method)
    plots = []
    for index, (row, curve) in enumerate(zip(rows, shown, strict=True)):
        fit, last = own[1][index], float(curve.schedule.hours.max(initial=0))
        end = max(1.6 * last, last + 2 * np.nan_to_num(fit.values.get("effective_half_life_h", 0)), 1)
        end = np.fmax(end, 1.1 * table[row].get("release_h", 0))
        times = replace(curve.schedule, hours=np.union1d(end * np.linspace(0, 1, _POINTS) ** 2, last))
        drawn = {name: fits[index].predict(model, times) for name, (model, fits) in others.items() if name in _DRAWN}
        integrals = {name: fits[index].values.get("tiac", np.nan) for name, (_, fits) in others.items()}
        finite = {name: value if np.isfinite(value) else None for name, value in integrals.items()}
        plots.append(CurvePlot(row, times.hours, fit.predict(own[0], times), drawn, finite))
    return plots


def _other_fits(curves: list[TimeActivityCurve], own: Fitted, method: Method) -> dict[str, Fitted]:
    study, fitted = replace(own[0].study, sample=[group for _, group in by_schedule(curves)]), {}
    for name in _COMPARED if study.sample else ():
        if name == method.name:
            fitted[name] = own
            continue
        model_class = THERAPY_MODELS.load(name)
        shared = {each.name: method.options[each.name] for each in model_class.options if each.name in method.options}
        with suppress(ModelError):  # too few readings for this one
            model = model_class(study, **option_values(model_class, shared))
            fitted[name] = model, fit_each(curves, model.fit, study.decay_rate)
    return fitted
