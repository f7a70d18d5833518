"""A therapy curve as its reader measured it: in its own units and dates, with its fit and its time of release."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta

import numpy as np

from tracermap.imaging.grid import Array
from tracermap.imaging.tables.write import Row
from tracermap.imaging.units import factor_to, parse_unit
from tracermap.pipelines.report.charts import GREY, RED, Chart, Ticks, Trace
from tracermap.pipelines.report.columns import Column, date_text
from tracermap.pipelines.report.numbers import is_number, number, titled, unit_text
from tracermap.pipelines.report.summary import INTEGRALS, result_columns
from tracermap.pipelines.results.tia import CurvePlot, Readings, TiaResult

_OTHER_COLOURS = {"mono": 2, "bi": 3, "uptake": 4}
_CORRECTED = 5
_MOST_DATES = 5


@dataclass(frozen=True)
class _OwnScale:
    values: Array
    units: str
    factor: Callable[[Array], Array]
    """At these hours, from the fitted curve's units to the reader's."""


def curve_charts(result: TiaResult) -> list[Chart]:
    columns, corrected = result_columns(result), activities(result, "curves_pvc")
    return [_chart(result, plot, columns, corrected[result.table[plot.row]["region"]]) for plot in result.plots]


def reading_rows(result: TiaResult) -> list[Row]:
    rows = []
    for plot in result.plots:
        readings, name = result.readings[plot.row], result.table[plot.row]["region"]
        scale, hours = _own_scale(readings, result), np.array(readings.hours)
        own = readings.as_read or scale.values.tolist()
        fitted = np.interp(hours, plot.hours, plot.predicted) * scale.factor(hours)
        fitted = np.where(scale.values == own, fitted, np.nan)
        for n, time in enumerate(readings.hours):
            row = {
                "region" if result.image else "curve": name,
                "date": readings.dates[n] if readings.dates else "",
                "time_h": time,
            }
            row |= {
                "reading": f"{number(own[n], 4)} {unit_text(readings.read_units or scale.units)}",
                "fitted": fitted[n],
            }
            rows.append(row)
    return rows


def integral_column(row: Row, columns: Mapping[str, Column]) -> Column | None:
    return next((columns[name] for name in INTEGRALS if is_number(row.get(name))), None)


def activities(result: TiaResult, table: str) -> Mapping[str, dict[float, float]]:
    """The MBq in one of the result's tables of curves, by region and hour."""
    found: dict[str, dict[float, float]] = defaultdict(dict)
    for row in result.tables.get(table, []):
        hours, *activities = row.values()
        for heading, activity in zip(list(row)[1:], activities, strict=True):
            if is_number(activity):
                found[heading.removesuffix(" [MBq]")][round(hours, 2)] = activity
    return found


def _own_scale(readings: Readings, result: TiaResult) -> _OwnScale:
    values, hours = np.array(readings.values), np.array(readings.hours)
    if not readings.as_read:
        injected = result.image.injected_mbq if result.image and readings.units == "FIA" else None
        size, units = (injected, "MBq") if injected else (1.0, readings.units)
        return _OwnScale(values * size, units, lambda times: np.full(len(times), size))
    # Readings that were corrected for decay, or are a surrogate's, differ from the fitted ones by an exponential.
    own = np.array(readings.as_read)
    known = np.flatnonzero(own * values > 0)
    if not len(known):
        return _OwnScale(own, readings.read_units, lambda times: np.full(len(times), np.nan))
    (first, last), logs = hours[known[[0, -1]]], np.log(own[known] / values[known])
    if last == first and result.record.results.get("surrogate"):
        return _OwnScale(values, readings.units, lambda times: np.ones(len(times)))
    slope = (logs[-1] - logs[0]) / (last - first or np.inf)
    return _OwnScale(own, readings.read_units, lambda times: np.exp(logs[0] + slope * (times - first)))


def _chart(result: TiaResult, plot: CurvePlot, columns: Mapping[str, Column], corrected: dict[float, float]) -> Chart:
    row, readings = result.table[plot.row], result.readings[plot.row]
    scale, hours = _own_scale(readings, result), plot.hours
    factor, ceiling = scale.factor(hours), 2 * scale.values.max(initial=0)
    traces = [
        Trace(hours, np.where(curve * factor < ceiling, curve * factor, np.nan), "thin", _OTHER_COLOURS[method], method)
        for method, curve in plot.others.items()
        if np.isfinite(curve).any() and method != result.method and (method != "uptake" or readings.kind == "organ")
    ]
    fitted, lowest = plot.predicted * factor, scale.values[scale.values > 0].min(initial=np.inf)
    if np.isfinite(fitted).any():
        beyond = hours >= max(readings.hours)
        traces += [Trace(hours[beyond], fitted[beyond], "area"), Trace(hours, fitted, label=f"fit: {row['model']}")]
    traces.append(Trace(np.array(readings.hours), scale.values, "points", RED, "measured"))
    if corrected:
        traces.append(Trace(np.array([*corrected]), np.array([*corrected.values()]), "points", _CORRECTED, "corrected"))
    column = integral_column(row, columns)
    facts = [f"{column.title} {column.with_units(row)}"] if column else []
    if is_number(release := row.get("release_h", np.nan)) and result.release_limit:
        value, units = result.release_limit
        # The limit is drawn at its own value if the readings are of its kind, and otherwise where the fit is then.
        to_own = factor_to(units, scale.units) if parse_unit(scale.units) and np.allclose(factor, factor[0]) else None
        level = value * to_own if to_own else float(np.interp(release, hours, fitted))
        limit = f"{value:g} {unit_text(units)}"
        corner = np.array([[0, level], [release, level], [release, 0]]).T
        traces.append(Trace(corner[0], corner[1], "dashed", GREY, f"release, below {limit}"))
        date = f", {date_text(row['release_at'])}" if row.get("release_at", "n/a") != "n/a" else ""
        facts.insert(0, f"release at {columns['release_h'].with_units(row)}{date}")
        lowest = min(lowest, level)
    facts += [row["status_text"]] * bool(row["status"])
    what = "Reading" if scale.values.tolist() == readings.as_read else "Activity"
    return Chart(
        row["region"],
        "Time from injection (h)",
        titled(what, scale.units),
        traces,
        "; ".join(facts),
        log_from=float(lowest),
        dates=_midnights(readings, float(hours.max(initial=0))),
    )


def _midnights(readings: Readings, end: float) -> Ticks:
    if not readings.dates:
        return []
    zero = datetime.fromisoformat(readings.dates[0]) - timedelta(hours=readings.hours[0])
    first = datetime.combine(zero.date(), datetime.min.time()) + timedelta(days=1)
    days = [first + timedelta(days=n) for n in range(0, int(end / 24) + 1, int(end / 24 / _MOST_DATES) + 1)]
    return [((day - zero) / timedelta(hours=1), f"{day.day} {day:%b}") for day in days]
