"""Therapy curves, of a table or of an image's regions, and their rows in `regions.tsv`."""

import re
from collections import defaultdict
from dataclasses import dataclass
from typing import Any

import numpy as np

from tracermap.dosimetry.curves import CurveClass, Exponentials
from tracermap.dosimetry.fits import relative_variance
from tracermap.dosimetry.study import Kind, Schedule, TherapyModel
from tracermap.imaging.errors import InputError
from tracermap.imaging.grid import Array
from tracermap.imaging.overrides import Overrides
from tracermap.imaging.sidecar import injected_activity, read_timeline
from tracermap.imaging.tables.therapy import TherapyCurve, read_therapy_table
from tracermap.imaging.tables.write import Row
from tracermap.imaging.timeline import Decay, Facts, Timeline
from tracermap.imaging.units import quantity
from tracermap.kinetics.model import Block, Status
from tracermap.kinetics.uncertainty import propagate
from tracermap.pipelines.options import TiaOptions
from tracermap.pipelines.record import Record
from tracermap.pipelines.result import status_columns

_LATEST_FIRST_READING = 6.0
"""Hours. By then much may have been excreted, so a first reading no longer stands for all that was injected."""
_WHOLE_BODY = re.compile(r"(whole|total)[ _-]?body|\bwb\b", re.IGNORECASE)
_ORGAN = re.compile(r"liver|thyroid|kidney|spleen|lung|lesion|tumou?r|lobe|remainder|remnant", re.IGNORECASE)
_USUAL_NOISE = 0.05
_PARAMETERS = (
    "effective_half_life_h",
    "early_half_life_h",
    "amplitude",
    "early_amplitude",
    "extrapolated",
    "model_probability",
)


@dataclass
class Curve:
    name: str
    schedule: Schedule
    values: Array
    """The activity present, as a fraction of that injected where that is known, and otherwise in MBq."""
    is_fraction: bool = True
    per_ml: bool = False
    activity: float | None = None
    """Injected MBq."""

    def is_impossible(self, integral: float, decay_rate: float) -> bool:
        """More decays than the injected or measured activity can give."""
        return self.is_fraction and not self.per_ml and integral * decay_rate > 1.3 * max(1, self.values.max())

    @property
    def units(self) -> str:
        return ("FIA" if self.is_fraction else "MBq") + "/mL" * self.per_ml


def table_curves(source: Any, options: TiaOptions, record: Record) -> tuple[list[Curve], Timeline]:
    table = read_therapy_table(source, options.units, options.injected_at, options.date_order)
    timeline = read_timeline({k: v for k, v in table.sidecar.items() if "Frame" not in k}, Facts(table.source), (1, 1))
    if timeline.decay is None:
        timeline.decay, timeline.facts.origins["decay reference"] = Decay.NONE, "convention for therapy tables"
    Overrides(nuclide=options.nuclide, decay_corrected_to=options.decay_corrected_to).retime(timeline, (1, 1))
    record.add_input("curves", table.files)
    record.add_facts(timeline)
    record.warn(*table.notes)
    corrected = timeline.decay is Decay.INJECTION or (
        timeline.decay is Decay.TIME and options.decay_corrected_to is None
    )
    record.step(
        "Physical decay, which the table had removed, was put back."
        if corrected
        else "The table was taken to hold the activity present at each reading."
    )
    stated = injected_activity(table.sidecar, table.source)
    activity = quantity(options.activity, "MBq", "--activity") if options.activity else None
    curves = []
    for read in table.curves:
        since = read.hours * 3600 - (
            0 if timeline.decay_time is None else timeline.decay_time.min() - (timeline.injection or 0)
        )
        read.values = read.values * np.exp(-timeline.decay_rate * since * corrected)
        read.activity = activity or read.activity or (stated and stated / 1e6)
        curves.append(_curve(read, options.kind, timeline, record))
    if not all(curve.is_fraction for curve in curves):
        record.warn("No injected activity was given, so there is TIA but no TIAc. See --activity.")
    return curves, timeline


def _curve(read: TherapyCurve, kind: str, timeline: Timeline, record: Record) -> Curve:
    hours, values, source = read.hours, read.values, timeline.facts.source
    per_ml, probe = read.measure.endswith("/mL"), read.measure in ("cps", "uSv/h")
    is_fraction = not read.measure.startswith("MBq") or read.activity is not None
    if read.measure.startswith("MBq") and read.activity:
        values = values / read.activity
    if not len(hours):
        return Curve(read.name, Schedule(hours), values, is_fraction, per_ml, read.activity)
    if probe:
        first = values[hours == hours[0]].mean()
        if hours[0] > _LATEST_FIRST_READING or not first > 0:
            record.warn(
                f"{read.name} has no positive reading within {_LATEST_FIRST_READING:g} h of injection to scale the "
                "others to."
            )
            return Curve(read.name, Schedule(hours[:0]), values[:0], activity=read.activity)
        record.step("Probe readings were scaled to the first, which was taken to hold all that was injected.")
        values = values / first * np.exp(-timeline.decay_rate * 3600 * hours[0])
    if is_fraction and not per_ml and np.median(values[:3]) > 1.5:
        raise InputError(
            source,
            f"{read.name!r} holds {values.max():.3g} times the injected activity. Check its units and --activity.",
        )
    whole = (
        is_fraction
        and not per_ml
        and (kind == "whole-body" or (kind == "auto" and (probe or _is_whole_body(read, values[0]))))
    )
    if kind == "whole-body" and not whole:
        raise InputError("--kind", "a whole-body curve must be a fraction of the injected activity. Give --activity.")
    # Exactly 1 with others that scatter means that the user has scaled to the first reading.
    relative = probe or (values[0] == 1 and hours[0] <= _LATEST_FIRST_READING)
    schedule = Schedule(hours, Kind.ORGAN if not whole else Kind.RELATIVE if relative else Kind.WHOLE_BODY)
    return Curve(read.name, schedule, values, is_fraction, per_ml, read.activity)


def _is_whole_body(read: TherapyCurve, first: float) -> bool:
    """By its name if that tells, and otherwise by holding nearly everything soon after the injection."""
    if _WHOLE_BODY.search(read.name) or _ORGAN.search(read.name):
        return not _ORGAN.search(read.name)
    return bool(first > 0.75 and read.hours[0] <= _LATEST_FIRST_READING)


def blocks_of(curves: list[Curve]) -> list[tuple[list[int], Block[Schedule]]]:
    """The curves that have readings, grouped by schedule."""
    groups = defaultdict(list)
    for index, curve in enumerate(curves):
        if len(curve.values):
            groups[curve.schedule.hours.tobytes(), curve.schedule.kind].append(index)
    return [
        (each, Block(np.column_stack([curves[i].values for i in each]), curves[each[0]].schedule))
        for each in groups.values()
    ]


def fit_curves(model: TherapyModel, curves: list[Curve], *, deviations: bool = True) -> list[dict[str, float]]:
    """Each curve's values, with its status."""
    results: list[dict[str, float]] = [{"status": Status.MISSING_DATA} for _ in curves]
    for members, block in blocks_of(curves):
        fit = model.fit(block)
        if deviations and "tiac_sd" not in fit.values:
            fit.values |= _deviation(model, block, fit.values)
        for column, index in enumerate(members):
            if curves[index].is_impossible(fit.values["tiac"][column], model.study.decay_rate):
                results[index] = {"status": Status.NOT_PHYSICAL}
                continue
            results[index] = {name: float(values[column]) for name, values in fit.values.items()} | {
                "status": fit.status[column]
            }
    return results


def _deviation(model: TherapyModel, block: Block[Schedule], values: dict[str, Array]) -> dict[str, Array]:
    noise = _noise(block, values)
    return propagate(lambda moved: model.fit(block.having(moved)).values, block.curves, noise, values, ["tiac"])


def _noise(block: Block[Schedule], values: dict[str, Array]) -> Array:
    """From the residuals, with the usual 5% counting as two more, since few points say little of their own noise."""
    if "amplitude" not in values:
        return _USUAL_NOISE * np.abs(block.curves)
    fitted = Exponentials.from_values(values)(block.timing.hours)
    variance = relative_variance(fitted, counting=False)
    used = np.array([0, *(c.parameters for c in CurveClass)])[np.nan_to_num(values["model"]).astype(int)]
    scale = (np.sum((block.curves - fitted) ** 2 / variance, axis=0) + 2 * _USUAL_NOISE**2) / (len(fitted) - used + 2)
    return np.asarray(np.sqrt(variance * scale))


def fitted_curve(values: dict[str, float]) -> Exponentials | None:
    return (
        Exponentials.from_values({k: np.array(v) for k, v in values.items()})
        if values.get("amplitude", np.nan) > 0
        else None
    )


def row_of(curve: Curve, values: dict[str, float], method: str) -> Row:
    integral, deviation, suffix = values.get("tiac", np.nan), values.get("tiac_sd", np.nan), "_per_ml" * curve.per_ml
    to_fraction, to_megabecquerel = (1, curve.activity or np.nan) if curve.is_fraction else (np.nan, 1)
    exponentials, code = fitted_curve(values), values.get("model", np.nan)
    row: Row = {
        "region": curve.name,
        "model": CurveClass(int(code)).name.lower() if code > 0 else method if integral > 0 else "none",
        f"tiac_h{suffix}": integral * to_fraction,
        f"tiac_sd_h{suffix}": deviation * to_fraction,
        f"tia_mbq_h{suffix}": integral * to_megabecquerel,
        **{name: values[name] for name in _PARAMETERS if name in values},
    }
    if not curve.is_fraction:
        row[f"tia_sd_mbq_h{suffix}"] = deviation
    elif not curve.per_ml:
        row["retention_48h"] = np.nan if exponentials is None else exponentials(np.array([48.0])).item()
    return row | status_columns(int(values["status"]))
