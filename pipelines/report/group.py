"""What the report shows of a cohort."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from tracermap.imaging.tables.write import Row
from tracermap.pipelines.report.charts import Chart, Trace
from tracermap.pipelines.report.page import Page, Section, column_of, fullest_column, spread
from tracermap.pipelines.results.statuses import MOST_CHARTS


def group_page(table: list[Row], measures: Sequence[str]) -> Page:
    by_run, by_region = defaultdict(list), defaultdict(list)
    for row in table:
        by_run[row["run"], row["method"]].append(row)
        by_region[row["region"], row["method"]].append(row)
    numbers = {name: number for number, name in enumerate(dict.fromkeys(run for run, _ in by_run), start=1)}

    runs = [
        {
            "number": numbers[run],
            "run": run,
            "method": method,
            "measure": (measure := fullest_column(rows, measures)),
            "median (5–95%) of regions": spread(column_of(rows, measure)),
            "regions": len(rows),
            "with a status": sum(bool(row["status"]) for row in rows),
            "outlier": sum(row["outlier"] for row in rows),
        }
        for (run, method), rows in by_run.items()
    ]
    charts = []
    for (region, method), rows in list(by_region.items())[:MOST_CHARTS]:
        measure, outlying = fullest_column(rows, measures), np.array([row["outlier"] for row in rows], bool)
        x, y = np.array([numbers[row["run"]] for row in rows]), column_of(rows, measure)
        traces = [
            Trace(x[~outlying], y[~outlying], "points"),
            Trace(x[outlying], y[outlying], "points", 1, "outlier" * int(outlying.any())),
        ]
        charts.append(Chart(region, "run number", measure, traces, f"{method}: {spread(y)}"))
    figures = {"participants": len({row["participant_id"] for row in table}), "runs": len(numbers)}
    figures["outlying values"] = sum(row["outlier"] for row in table)
    return Page(
        "Cohort",
        {label: str(count) for label, count in figures.items()},
        [
            Section("Runs", "The last column counts each run's outlying regions.", table=runs),
            Section("Regions", charts=charts),
            Section(
                "Outliers",
                table=sorted((row for row in table if row["outlier"]), key=lambda row: -abs(row["robust_z"])),
            ),
        ],
    )
