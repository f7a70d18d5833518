"""A therapy cohort goes on from each result of `tia` to its dose."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from tracermap.imaging.tables.sheet import is_table
from tracermap.imaging.tables.write import Row, read_rows
from tracermap.pipelines.cohort.runs import Run
from tracermap.pipelines.dose.options import DOSE, METHODS
from tracermap.pipelines.options.declaration import declared
from tracermap.pipelines.options.network import Sending
from tracermap.pipelines.results.loading import TEXT_COLUMNS
from tracermap.pipelines.results.publish import RECORD, recorded_outputs
from tracermap.pipelines.tia.options import TIA

OF_DOSE = DOSE.options.keys() - TIA.options.keys() - {"dataset", "like", "patient"}
_OF_BOTH = {"dicom_out", "no_report", "overwrite", "quiet", "workers", "memory", *declared(Sending)}
_FOLDER = "dose"


def check_shared(shared: Mapping[str, Any]) -> dict[str, Any]:
    """Refuse a fault in the options of `dose` before any run starts, and give those that are left for `tia`."""
    of_tia, of_dose = _divided(shared, is_readings=False)
    DOSE.parse(of_dose)
    return of_tia


def _divided(options: Mapping[str, Any], *, is_readings: bool) -> tuple[dict[str, Any], dict[str, Any]]:
    own = OF_DOSE | ({"weight"} if is_readings else set())
    own |= {"method"} if str(options.get("method")).lower() in METHODS else set()
    return {k: v for k, v in options.items() if k not in own}, {k: v for k, v in options.items() if k in own}


def with_dose(run: Run, out: Path) -> Run:
    """Share a member's options between its two jobs. A table goes on only if it is given what its dose needs."""
    is_readings = any(is_table(source) for source in run.options.get("source", []))
    options, of_dose = _divided(run.options, is_readings=is_readings)
    if is_readings and not of_dose:
        return run
    of_dose |= {name: options[name] for name in _OF_BOTH & options.keys()} | {"dataset": str(out / run.folder)}
    return replace(run, options=options, then=Run(f"{run.name}_dose", _FOLDER / run.folder, DOSE, of_dose))


def dose_record(run: Run, out: Path) -> Path | None:
    """The record of the run's dose, if that is no older than its `tia`."""
    record = out / _FOLDER / run.folder / RECORD
    is_current = recorded_outputs(record) and record.stat().st_mtime >= (out / run.folder / RECORD).stat().st_mtime
    return record if is_current else None


def with_dose_columns(rows: list[Row], run: Run, out: Path) -> list[Row]:
    """The rows of `tia`, each with its region's dose, if that is no older. A row such as blood's is added."""
    if not rows or (record := dose_record(run, out)) is None:
        return rows
    doses = {row["region"]: row for row in read_rows(record.with_name("regions.tsv"), TEXT_COLUMNS)}
    if list(doses) == ["mask"] and len(rows) == 1:  # the two jobs name the whole image differently
        doses = {rows[0]["region"]: doses["mask"]}
    joined = [row | {k: v for k, v in doses.pop(row["region"], {}).items() if k not in row} for row in rows]
    who = {name: rows[0][name] for name in ("participant_id", "session", "run", "method")}
    return [*joined, *(who | row for row in doses.values())]
