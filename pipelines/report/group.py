"""What the report shows of a cohort."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from urllib.parse import quote

import numpy as np

from tracermap.imaging.tables.account import listed
from tracermap.imaging.tables.write import Row
from tracermap.pipelines.report.banner import Banner
from tracermap.pipelines.report.charts import GREY, RED, Axis, Chart, Trace
from tracermap.pipelines.report.columns import Column, Table, column_of, columns_for, fullest_column, readable
from tracermap.pipelines.report.numbers import counted, is_number, spread, with_deviation
from tracermap.pipelines.report.page import Page, Section
from tracermap.pipelines.report.sections import checks_section
from tracermap.pipelines.report.settings import Settings, setting_title, value_text
from tracermap.pipelines.report.summary import Figure, Summary, time_text
from tracermap.pipelines.results.checks import Finding, Outcome, findings
from tracermap.pipelines.results.record import Record
from tracermap.pipelines.results.statuses import MOST_CHARTS

_ROWS_IN_A_CHART, _MOST_VALUES = 50, 3
_DOSES = ("mean_dose_pvc_gy", "mean_dose_gy", "gy_per_gbq")


@dataclass(frozen=True)
class Member:
    """One finished job of one run."""

    run: str
    job: str
    method: str
    report: str | None
    """Its path from the group's page, if it has one."""
    banner: Banner
    settings: Settings
    """Those that played a part."""
    has_maps: bool

    @property
    def name(self) -> str:
        return f"{self.run}, dose" if self.job == "dose" else self.run


def group_page(
    table: list[Row], measures: Sequence[str], members: Sequence[Member], record: Record, more: Sequence[Section] = ()
) -> Page:
    """`measures` are the columns that a row may be judged by, and `more` the sections that compare sessions."""
    rows = [_with_deviations(row) for row in table]
    columns = columns_for(rows)
    outliers = sorted((row for row in rows if row["outlier"]), key=lambda row: -abs(row["robust_z"]))
    outlying = _outlier_rows(outliers, measures, columns)
    warnings = [*record.warnings, *_outlier_warnings(outlying), *_missing_doses(members), *_members_warnings(members)]
    banner = Banner(warnings, [*findings(record.results), *_members_findings(members)])
    is_judged = any(is_number(row["robust_z"]) for row in rows)
    figures = [
        Figure("Participants", str(len({row["participant_id"] for row in rows}))),
        Figure("Runs", str(len({row["run"] for row in rows}))),
        Figure("Runs with warnings", str(len({each.run for each in members if each.banner.warnings}))),
        Figure("Outlying values", str(len(outliers)) if is_judged else "not checked"),
    ]
    methods = ", ".join(dict.fromkeys(each.method for each in members))
    summary = Summary("Cohort", methods, record.label or "", time_text(record.started), banner, figures)
    charts, named = _charts(rows, measures, columns), ["run", "method", "region"]
    note = "Each run's value with its standard deviation. The dashed line is the median, and brackets hold 5 to 95%."
    cut = [f"Of {len(charts)} charts, {MOST_CHARTS} are drawn."] * (len(charts) > MOST_CHARTS)
    corrected = [name for name in columns if name.replace("_pvc", "") in measures and name not in measures]
    main = [columns[name] for name in (*named, *corrected, *measures, *_DOSES, "status_text") if name in columns]
    sections = [
        Section("Runs", tables=[_runs_table(members, rows)]),
        *more,
        Section("Outliers", tables=[readable(outlying)]),
        Section("Regions", [note, *cut], charts=charts[:MOST_CHARTS]),
        Section("All values", ["group.tsv has the other columns."], tables=[_flagged(readable(rows, main), rows)]),
        checks_section(banner),
    ]
    return Page(summary, sections, record.methods, record.citations, _settings_table(members))


def _with_deviations(row: Row) -> Row:
    """BIDS gives a standard error in percent."""
    errors = {name.removesuffix("-se"): value for name, value in row.items() if name.endswith("-se")}
    known = {name: value for name, value in errors.items() if is_number(value) and is_number(row.get(name))}
    return row | {f"{name}_sd": percent / 100 * abs(row[name]) for name, percent in known.items()}


def _flagged(table: Table, rows: list[Row]) -> Table:
    return replace(table, flagged=table.flagged | {n for n, row in enumerate(rows) if row["outlier"]})


def _outlier_rows(outliers: list[Row], measures: Sequence[str], columns: Mapping[str, Column]) -> list[Row]:
    rows = []
    for row in outliers:
        column = columns[next(name for name in measures if is_number(row.get(name)))]
        value = with_deviation(row[column.name], row.get(column.deviation or ""))
        named = {name: row[name] for name in ("run", "method", "region")}
        rows.append(named | {"measure": column.heading, "value": value, "robust_z": row["robust_z"]})
    return rows


def _outlier_warnings(outliers: list[Row]) -> list[str]:
    regions = defaultdict(list)
    for row in outliers:
        regions[row["run"]].append(row["region"])
    return [f"{run} is an outlier in {listed(list(dict.fromkeys(own)))}." for run, own in regions.items()]


def _missing_doses(members: Sequence[Member]) -> list[str]:
    """Therapy scans always go on to their dose, and a table does where it is given what that needs."""
    dosed = {each.run for each in members if each.job == "dose"}
    due = [each.run for each in members if each.job == "tia" and (each.has_maps or dosed)]
    return [f"{run} has no current dose." for run in due if run not in dosed]


def _members_warnings(members: Sequence[Member]) -> list[str]:
    """A warning that several runs have is given once."""
    runs: dict[str, dict[str, None]] = defaultdict(dict)
    for member in members:
        for warning in member.banner.warnings:
            runs[warning][member.run] = None
    return [f"{', '.join(own)}: {warning}" for warning, own in runs.items()]


def _members_findings(members: Sequence[Member]) -> list[Finding]:
    runs: dict[Finding, dict[str, None]] = defaultdict(dict)
    for member in members:
        for finding in member.banner.findings:
            runs[finding][member.run] = None
    everyone = {member.run for member in members}
    return [
        replace(finding, note=f"{finding.note} ({'every run' if own.keys() == everyone else listed(list(own))})")
        for finding, own in sorted(runs.items(), key=lambda item: list(Outcome).index(item[0].outcome))
    ]


def _runs_table(members: Sequence[Member], rows: list[Row]) -> Table:
    outliers: dict[tuple[str, str], int] = defaultdict(int)
    for row in rows:
        outliers[row["run"], row["method"]] += int(row["outlier"])
    cells = [
        {
            "report": each.name,
            "method": each.method,
            "its_own_checks": each.banner.verdict,
            "not_checked": ", ".join(dict.fromkeys(finding.check for finding in each.banner.skipped)),
            "outlying_regions": str(outliers[each.run, each.method] or ""),
        }
        for each in members
    ]
    flagged = {n for n, each in enumerate(members) if each.banner.warnings or outliers[each.run, each.method]}
    links = {(n, 0): quote(each.report) for n, each in enumerate(members) if each.report}
    return replace(readable(cells), flagged=frozenset(flagged), links=links)


def _charts(rows: list[Row], measures: Sequence[str], columns: Mapping[str, Column]) -> list[Chart]:
    by_region, charts = defaultdict(list), []
    for row in rows:
        by_region[row["region"], row["method"]].append(row)
    # Regions with an outlier come first, since not all may be drawn.
    for (region, method), own in sorted(by_region.items(), key=lambda item: not any(r["outlier"] for r in item[1])):
        for name in (fullest_column(own, measures), fullest_column(own, _DOSES)):
            if np.isfinite(column_of(own, name)).any():
                charts += _dot_charts(region, method, own, columns[name])
    return charts


def _dot_charts(region: str, method: str, rows: list[Row], column: Column) -> list[Chart]:
    values, deviations = column.values(rows), column_of(rows, column.deviation or "")
    axis, charts = Axis.over(column.heading, [values, values + np.fmin(deviations, np.abs(values))]), []
    note = f"{method}, {counted(int(np.isfinite(values).sum()), 'run')}; median {spread(values)}"
    for first in range(0, len(rows), _ROWS_IN_A_CHART):
        part = slice(first, first + _ROWS_IN_A_CHART)
        x, y, is_out = values[part], np.arange(len(values[part])), column_of(rows[part], "outlier") > 0
        traces = [
            Trace(np.full(2, np.nanmedian(values)), np.array([-1, len(y)]), "dashed", GREY),
            Trace.error_bars(x, y, deviations[part], 0, GREY),
            Trace(x[~is_out], y[~is_out], "points"),
            Trace(x[is_out], y[is_out], "points", RED, "outlier" * bool(is_out.any())),
        ]
        names = [row["run"].removesuffix("_pet") for row in rows[part]]
        charts.append(Chart(region, "", "", traces, note, x_axis=axis, names=names))
    return charts


def _settings_table(members: Sequence[Member]) -> Table:
    """What the runs used, not what the group level was given."""
    found: dict[tuple[str, str], list[Mapping[str, object]]] = defaultdict(list)
    for member in members:
        for name, each in member.settings.items():
            found[member.job, name].append(each)
    rows = []
    for (job, name), used in found.items():
        values = list(dict.fromkeys(value_text(each["value"]) for each in used))
        is_few = len(values) == 1 or (len(values) <= _MOST_VALUES and max(map(len, values)) < 40)
        value = "; ".join(values) if is_few else "differs between runs"
        origin = ", ".join(dict.fromkeys(str(each["origin"]) for each in used))
        rows.append({"setting": setting_title(name), "job": job, "value": value, "origin": origin, "runs": len(used)})
    return readable(rows)
