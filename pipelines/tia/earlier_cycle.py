"""`--previous`: the earlier cycle's result, and what its curves lend to those of this one."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np

from tracermap.dosimetry.time_activity.exponentials import Exponentials
from tracermap.dosimetry.time_activity.ml import Learned
from tracermap.dosimetry.time_activity.own_kinetics import Kinetics, carried_over
from tracermap.dosimetry.time_activity.study import TherapyModel
from tracermap.imaging.errors import InputError
from tracermap.imaging.grid import Array
from tracermap.imaging.regions import Region
from tracermap.imaging.tables.write import Row
from tracermap.kinetics.core.status import Status
from tracermap.pipelines.results.base import Result
from tracermap.pipelines.results.loading import load_result
from tracermap.pipelines.results.record import Record
from tracermap.pipelines.results.tia import TiaResult
from tracermap.pipelines.tia.curves import CurveFit, TimeActivityCurve, by_schedule, fit_curves
from tracermap.pipelines.tia.options import TiaOptions
from tracermap.pipelines.tia.regions import region_curves

WEIGHT = "previous_weight"
_PARAMETERS = (
    *("amplitude", "early_amplitude", "middle_amplitude"),
    *("effective_half_life_h", "early_half_life_h", "middle_half_life_h"),
)
_DEVIATIONS = {
    "FIA": "tiac_sd_h",
    "FIA/mL": "tiac_sd_h_per_ml",
    "MBq": "tia_sd_mbq_h",
    "MBq/mL": "tia_sd_mbq_h_per_ml",
}
"""The column that holds the deviation of a curve in each unit."""
_MOST_NAMED = 8


@dataclass(frozen=True)
class EarlierCycle:
    source: str
    result: TiaResult

    @classmethod
    def open(cls, options: TiaOptions, nuclide: str | None, record: Record) -> Self | None:
        if (given := options.previous) is None:
            return None
        if options.method.model is not Learned:
            raise InputError("--previous", f"{options.method.model.title} has no use for it. Use the default method.")
        if options.release_limit:
            raise InputError("--previous", "release rests on this cycle's readings alone. Leave out --release-limit.")
        result, source = (given, "--previous") if isinstance(given, Result) else (load_result(given), str(given))
        if not isinstance(result, TiaResult):
            raise InputError(source, "it is not a result of tia. Give the folder that tia wrote for an earlier cycle.")
        if result is not given:
            record.add_input("previous", [Path(given, "run.json"), Path(given, "regions.tsv")])
        if result.nuclide != nuclide:
            cause = f"it is of {result.nuclide}, and this cycle of {nuclide}"
            raise InputError(source, f"{cause}. Give a cycle of the same nuclide, or run it again with --predict.")
        record.require_same_patient(result.record, source)
        times = [len(set(each.hours)) for each in result.readings]
        if max(times or [len(result.image.scans) if result.image else 2]) < 2:
            raise InputError(source, "it has one time point, so shows no kinetics. Give a cycle that had several.")
        if not any(np.isfinite(row.get("amplitude", np.nan)) for row in result.table):
            raise InputError(source, f"{result.title} left no fitted curves in it. Run it again with --method ml.")
        if result.warnings:
            record.warn(f"The earlier cycle had {len(result.warnings)} warning(s), which its own report lists.")
        record.step(
            "Curves were taken from the patient's earlier cycle and fitted to these readings in amplitude and speed, "
            "except where the readings contradicted them or needed no help."
        )
        return cls(source, result)

    def by_name(self, curves: list[TimeActivityCurve]) -> Kinetics:
        """The earlier fit of each curve's namesake."""
        rows = {str(row["region"]).casefold(): row for row in self.result.table}
        found = [rows.get(curve.name.casefold(), {}) for curve in curves]
        shapes = Exponentials.from_values({name: _column(found, name) for name in _PARAMETERS})
        deviations = {units: _column(found, name) for units, name in _DEVIATIONS.items()}
        relative_sd = np.fmin.reduce(list(deviations.values())) / shapes.integral()
        # In other units, the earlier amplitude says nothing of whether the uptake has changed.
        factors = [
            1 if np.isfinite(deviations[curve.units][index]) else _factor_to(curve, shapes.select(index))
            for index, curve in enumerate(curves)
        ]
        return Kinetics(shapes.scaled(np.array(factors)), relative_sd)

    def corrected(self, regions: list[Region], model: TherapyModel) -> Kinetics:
        """Of each region's namesake, after partial-volume correction."""
        rows, image = self.result.tables.get("curves_pvc", []), self.result.image
        rows = [{name.casefold(): value for name, value in row.items()} for row in rows]
        megabecquerels = np.transpose([_column(rows, f"{region.name} [MBq]".casefold()) for region in regions])
        fractions = megabecquerels / (image.injected_mbq if image else 1)
        return kinetics_of(region_curves(regions, _column(rows, "time [h]"), fractions, 1), model)

    def helped(
        self, curves: list[TimeActivityCurve], own: list[CurveFit], earlier: Kinetics, decay_rate: float, record: Record
    ) -> list[CurveFit]:
        """Says which curves had no help, since they would pass for resting on the patient's own kinetics."""
        is_known = np.isfinite(earlier.relative_sd)
        if not is_known.any():
            raise InputError(self.source, f"it has no fitted curve such as {curves[0].name!r}. Name the curves alike.")
        fits = with_own_kinetics(curves, own, earlier, decay_rate)
        for known, cause in (
            (False, "the earlier cycle has no such curve"),
            (True, "their readings contradict the earlier cycle's curves, or need no help"),
        ):
            alone = [
                c.name for c, f, k in zip(curves, fits, is_known, strict=True) if k == known and not f.values[WEIGHT]
            ]
            if alone:
                record.warn(
                    f"{len(alone)} curve(s) were fitted alone, since {cause}: {', '.join(alone[:_MOST_NAMED])}."
                )
        return fits


def _column(rows: list[Row], name: str) -> Array:
    return np.array([row.get(name, np.nan) for row in rows], float)


def _factor_to(curve: TimeActivityCurve, shape: Exponentials) -> float:
    return float(curve.values.sum() / shape(curve.schedule.hours).sum()) if len(curve.values) else np.nan


def kinetics_of(curves: list[TimeActivityCurve], model: TherapyModel) -> Kinetics:
    """Of earlier readings that have no fit of their own."""
    usable = [curve if curve.schedule.distinct > 1 else replace(curve, values=np.empty(0)) for curve in curves]
    rows = [fit.values for fit in fit_curves(usable, model)]
    shapes = Exponentials.from_values({name: _column(rows, name) for name in _PARAMETERS})
    return Kinetics(shapes, _column(rows, "tiac_sd") / shapes.integral())


def with_own_kinetics(
    curves: list[TimeActivityCurve], fits: list[CurveFit], earlier: Kinetics, decay_rate: float
) -> list[CurveFit]:
    """Each curve gets the likelier of its own fit and the earlier curve, and a deviation that reaches the other."""
    results = [replace(fit, values=fit.values | {WEIGHT: 0.0}) for fit in fits]
    for members, group in by_schedule(curves):
        plain, plain_sd = (_column([fits[index].values for index in members], name) for name in ("tiac", "tiac_sd"))
        later, weight = carried_over(earlier.select(members), group, decay_rate, plain_sd / plain)
        values = later.curves.values(group.timing.hours[-1])
        own, is_own = values["tiac"], weight > 0.5
        apart = np.minimum(weight, 1 - weight) * (own - plain) ** 2
        deviation = np.sqrt(weight * (own * later.relative_sd) ** 2 + (1 - weight) * plain_sd**2 + apart)
        for place in np.flatnonzero((weight > 0) & np.isfinite(plain)).tolist():
            index = members[place]
            if is_own[place] and not curves[index].is_impossible(own[place], decay_rate):
                found = {name: float(value[place]) for name, value in values.items()}
                results[index] = CurveFit(found | {WEIGHT: float(weight[place])}, Status.FITTED)
            results[index].values["tiac_sd"] = float(deviation[place])
    return results
