"""What matters most in a result, as plain text, for the top of its report and for any other summary of it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime

import numpy as np

from tracermap.imaging.tables.account import listed
from tracermap.imaging.tables.write import Row
from tracermap.pipelines.report.banner import Banner
from tracermap.pipelines.report.columns import Column, Table, columns_for, date_text, fullest_column, readable
from tracermap.pipelines.report.numbers import counted, is_number, number, unit_text
from tracermap.pipelines.results.base import Result
from tracermap.pipelines.results.checks import Finding, findings
from tracermap.pipelines.results.dose import DoseResult
from tracermap.pipelines.results.pet import PetResult
from tracermap.pipelines.results.record import Record
from tracermap.pipelines.results.tia import TiaResult

_MOST_NAMED = 4
INTEGRALS = ("tiac_h", "tia_mbq_h", "tiac_h_per_ml", "tia_mbq_h_per_ml")
_DOSE_METHODS = {"monte-carlo": "Monte Carlo", "local": "Local deposition", "kernel": "Voxel kernel"}


@dataclass(frozen=True)
class Figure:
    """A headline number."""

    what: str
    value: str
    whose: str = ""

    def __str__(self) -> str:
        return f"{self.what}: {self.value}" + f" ({self.whose})" * bool(self.whose)


@dataclass(frozen=True)
class Summary:
    """No text here is escaped, and none holds a detail of the patient, unless the user typed it as the label."""

    title: str
    subtitle: str
    label: str
    time: str
    banner: Banner
    figures: list[Figure] = field(default_factory=list)
    table: Table | None = None
    """The main columns of the regions."""
    notes: list[str] = field(default_factory=list)
    """What a reader must know of that table."""


def summarize(result: Result) -> Summary:
    record, rows = result.record, result.table
    columns = result_columns(result)
    match result:
        case PetResult():
            summary, main = _of_pet(result, rows, columns)
        case TiaResult():
            summary, main = _of_tia(result, rows, columns)
        case DoseResult():
            summary, main = _of_dose(result, rows, columns)
        case _:
            raise TypeError(f"{type(result).__name__} has no summary")
    shown = [columns[name] for name in dict.fromkeys(["region", *main, "status_text"]) if name in columns]
    return replace(summary, table=readable(rows, shown), notes=record.redact(summary.notes))


def result_columns(result: Result) -> dict[str, Column]:
    quantities = [layer.quantity for layer in result.layers.values()]
    columns = columns_for(result.table, [*quantities, *([result.quantity] if isinstance(result, PetResult) else [])])
    if "mean_dose_pvc_gy" in columns and "gy_per_gbq" in columns:
        columns["gy_per_gbq"] = replace(columns["gy_per_gbq"], title="Dose per activity, as measured")
    if isinstance(result, DoseResult) and result.rbe != 1:
        for name in columns.keys() & {"mean_dose_gy", "mean_dose_pvc_gy", "gy_per_gbq"}:
            columns[name] = replace(columns[name], title=f"{columns[name].title}, weighted by RBE {result.rbe:g}")
    is_of_readings = isinstance(result, TiaResult) and result.image is None
    return columns | {"region": Column("region", "Curve" if is_of_readings else "Region")}


def heading(title: str, subtitle: str, record: Record) -> Summary:
    checks = [Finding(each.check, each.outcome, record.redact(each.note)) for each in findings(record.results)]
    banner = Banner(record.redact(record.warnings), checks)
    return Summary(title, subtitle, record.label or "", time_text(record.started), banner)


def time_text(time: datetime) -> str:
    return f"{time.astimezone(UTC):%Y-%m-%d %H:%M} UTC"


def _of_pet(result: PetResult, rows: list[Row], columns: Mapping[str, Column]) -> tuple[Summary, list[str]]:
    estimates = dict.fromkeys([result.quantity.name, "dvr", "mrglu", "dv_fp"])
    names = [name for each in estimates for name in (f"{each}_pvc", each) if name in columns]
    leading = names[:2] if len(rows) <= 2 or len(rows) > _MOST_NAMED else names[:1]
    figures = [figure for name in leading for figure in _figures(columns[name], rows, "region")]
    notes = ["Each value is the fit of the region's mean curve, with its standard deviation."]
    summary = replace(heading("Dynamic PET", result.title, result.record), notes=notes)
    return replace(summary, figures=figures + _voxels_fitted(result)), [*names, "k1"]


def _of_tia(result: TiaResult, rows: list[Row], columns: Mapping[str, Column]) -> tuple[Summary, list[str]]:
    noun, main = "region" if result.image else "curve", fullest_column(rows, INTEGRALS)
    # A median over one patient's organs would mean nothing.
    leading = [
        "release_h",
        *[fullest_column(rows, ("tiac_pvc_h", main))] * (len(rows) <= _MOST_NAMED or not result.image),
    ]
    leading += ["effective_half_life_h"] * (len(rows) == 1 or (len(rows) > _MOST_NAMED and not result.image))
    figures = [figure for name in leading if name in columns for figure in _figures(columns[name], rows, noun)]
    surrogate = result.record.results.get("surrogate")
    nuclide = f"{result.nuclide}, predicted from {surrogate}" if surrogate else result.nuclide
    injected = f"{number(result.image.injected_mbq, 4)} MBq" if result.image else None
    agent = result.record.settings.get("agent", {}).get("value")
    subtitle = " · ".join(filter(None, [nuclide, agent, injected, result.title]))
    notes = ["± is the standard deviation."]
    if any(is_number(row.get("early_half_life_h")) for row in rows):
        notes.append("The half-life of a curve of several phases is that of its last.")
    if "tiac_pvc_h" in columns:
        notes.append("A corrected value is the organ's own, without the camera's blur (partial volume).")
    for reason in dict.fromkeys(row["pvc_text"] for row in rows if row.get("pvc_text") and not row["tiac_pvc_h"] > 0):
        lacking = [row["region"] for row in rows if row.get("pvc_text") == reason]
        notes.append(f"There is no corrected value for {listed(lacking)}: {reason}.")
    if result.release_limit:
        value, units = result.release_limit
        notes.append(
            f"Release is when the fitted curve falls below {value:g} {unit_text(units)}, in hours from the injection."
        )
    # Rows may be in different units, and each shows the first integral that it has.
    own = {next((name for name in INTEGRALS if is_number(row.get(name))), main) for row in rows}
    names = ["release_h", "release_at", "tiac_pvc_h", *(name for name in INTEGRALS if name in own)]
    summary = replace(heading("Time-integrated activity", subtitle, result.record), notes=notes)
    return replace(summary, figures=figures), [
        *names,
        "effective_half_life_h",
        "extrapolated",
        "previous_weight",
        "model",
    ]


def _of_dose(result: DoseResult, rows: list[Row], columns: Mapping[str, Column]) -> tuple[Summary, list[str]]:
    injected = f"{number(result.injected_mbq, 4)} MBq" if result.injected_mbq else None
    method = _DOSE_METHODS.get(result.method, result.method) if result.layers else "From a table"
    subtitle = " · ".join(filter(None, [result.nuclide, injected, method]))
    figures = []
    for name in ("max_activity_pvc_gbq", "max_activity_gbq"):
        if limited := [row for row in rows if row.get(name, 0) > 0]:
            row = min(limited, key=lambda row: row[name])
            figures.append(Figure(columns[name].title, columns[name].with_units(row), f"set by {row['region']}"))
    notes = [_what_the_deviation_holds(result, columns), *result.headline]
    summary = replace(heading("Absorbed dose", subtitle, result.record), figures=figures, notes=notes)
    return summary, ["mean_dose_pvc_gy", "mean_dose_gy", "gy_per_gbq", "bed_pvc_gy", "bed_gy", "volume_ml", "mass_g"]


def _what_the_deviation_holds(result: DoseResult, columns: Mapping[str, Column]) -> str:
    if not any(column.deviation for column in columns.values()):
        return "These doses have no standard deviation, since their time-integrated activity had none."
    has_fit, is_corrected = not result.record.results.get("tia_without_deviation"), "mean_dose_pvc_gy" in columns
    held = ["the fit of the time-activity curves"] * has_fit
    held += ["the Monte Carlo noise"] * ("monte_carlo_noise" in result.record.results)
    held += ["for a corrected dose, the correction's own error"] * is_corrected
    left = ["the error of the time-integrated activity"] * (not has_fit)
    if result.layers:
        left += ["the camera's calibration", "the injected activity", "the contours", "the registration", "the density"]
        left += ["for a dose as measured, the loss to partial volume" if is_corrected else "the loss to partial volume"]
    else:
        left += ["the calibration of the readings", "the injected activity", "the masses", "the model of the body"]
    return f"The standard deviation (±) holds {_joined(held)}. It leaves out {_joined(left)}."


def _joined(items: Sequence[str]) -> str:
    return f"{', '.join(items[:-1])}{',' * (len(items) > 2)} and {items[-1]}" if len(items) > 1 else "".join(items)


def _figures(column: Column, rows: list[Row], noun: str) -> list[Figure]:
    """Each row's own value if they are few, and otherwise their median, which is no one's."""
    values = column.values(rows)
    known = np.flatnonzero(np.isfinite(values)).tolist()
    if len(rows) <= _MOST_NAMED or len(known) == 1:
        return [Figure(column.title, column.with_units(rows[n]), _whose(rows[n], column)) for n in known]
    low, middle, high = map(number, np.percentile(values[known], [5, 50, 95]))
    whose = f"median of {counted(len(known), noun)}; 5 to 95%: {low} to {high}"
    return [Figure(f"{column.title}, median", f"{middle} {column.units}".strip(), whose)]


def _whose(row: Row, column: Column) -> str:
    date = row.get("release_at", "n/a") if column.name == "release_h" else "n/a"
    return str(row["region"]) + f", on {date_text(date)}" * (date != "n/a")


def _voxels_fitted(result: Result) -> list[Figure]:
    if not (counts := result.status_counts.get("voxels")):
        return []
    tried = sum(count for status, count in counts.items() if status != "outside the mask")
    share = f"{100 * counts.get('fitted', 0) // max(tried, 1)}%"
    return [Figure("Voxels fitted without remark", share, f"of {tried:,} in the mask")]
