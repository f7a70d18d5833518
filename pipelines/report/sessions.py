"""What the group's page shows of two sessions that were compared."""

from collections import defaultdict

import numpy as np

from tracermap.imaging.tables.write import Row
from tracermap.pipelines.report.charts import RED, Chart, Trace
from tracermap.pipelines.report.columns import Column, column_of, columns_for, described, readable
from tracermap.pipelines.report.numbers import titled
from tracermap.pipelines.report.page import Section
from tracermap.pipelines.results.statuses import MOST_CHARTS

_WHO = ("participant_id", "method", "tracer", "measure")


def session_sections(
    sessions: tuple[str, str], retest: list[Row], occupancy: list[Row], points: list[Row]
) -> list[Section]:
    """Only the user knows whether the second session was a retest or was blocked, so both readings are given."""
    first, second = sessions
    blocked = f"These hold if {second} was scanned under a blocking drug. The slope of each line is the occupancy."
    repeated = (
        f"These hold if {second} repeats {first}. Variability is the absolute difference over the mean of the two, and "
        f"the change is {second} less {first}. Their deviations are those between people."
    )
    columns, by_person = columns_for(occupancy), defaultdict(list)
    for point in points:
        by_person[tuple(map(point.get, _WHO))].append(point)
    charts = [
        _lassen_plot(row, by_person[tuple(map(row.get, _WHO))], sessions, columns) for row in occupancy[:MOST_CHARTS]
    ]
    shown = [column for name, column in columns.items() if name != "intercept"]
    return [
        Section("Occupancy", [blocked], charts=charts, tables=[readable(_named(occupancy), shown)]),
        Section("Test and retest", [repeated], tables=[readable(_named(retest))]),
    ]


def _named(rows: list[Row]) -> list[Row]:
    return [row | {"measure": described(row["measure"], {}).heading} for row in rows]


def _lassen_plot(row: Row, points: list[Row], sessions: tuple[str, str], columns: dict[str, Column]) -> Chart:
    measure, baseline = described(row["measure"], {}), column_of(points, "baseline")
    ends = np.array([baseline.min(), baseline.max()])
    traces = [
        Trace(baseline, column_of(points, "fall"), "points"),
        Trace(ends, row["occupancy"] * ends + row["intercept"], colour=RED),
    ]
    facts = [
        f"{columns[name].title} {columns[name].with_units(row)}" for name in ("occupancy", "vnd") if name in columns
    ]
    across = titled(f"{measure.title} in {sessions[0]}", measure.units)
    title = ", ".join(filter(None, [row["participant_id"], row.get("tracer"), row["method"]]))
    return Chart(title, across, titled(f"Fall in {sessions[1]}", measure.units), traces, "; ".join(facts))
