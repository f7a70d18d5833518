"""The group level: every finished run's regions in one table and on one page, with outliers marked."""

from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from tracermap.imaging.errors import InputError
from tracermap.imaging.sidecar import entities, read_json
from tracermap.imaging.tables.write import Row, read_rows, write_rows
from tracermap.pipelines.cohort.comparison import FILES, Comparison, compare
from tracermap.pipelines.cohort.dose import dose_record, with_dose_columns
from tracermap.pipelines.cohort.options import BidsOptions
from tracermap.pipelines.cohort.runs import Run
from tracermap.pipelines.options.index import resolved
from tracermap.pipelines.results.checks import OUTLIERS, Outcome, note_check
from tracermap.pipelines.results.loading import TEXT_COLUMNS
from tracermap.pipelines.results.publish import Destination, recorded_outputs
from tracermap.pipelines.results.record import Record, digest

_FEWEST_PEERS, _OUTLYING, _LEAST_SPREAD = 5, 3.5, 0.03
MEASURES = ("VT", "DVR", "Ki", "SUVR", "tiac_h", "tia_mbq_h")
"""A row is judged by the first of these that it has."""


@dataclass(frozen=True)
class Group:
    out: str
    table: list[Row]
    warnings: list[str]
    failed: list[str]
    """Runs without a current result."""
    comparison: Comparison | None = None

    def summary(self) -> str:
        runs, outliers = {row["run"] for row in self.table}, sum(row["outlier"] for row in self.table)
        lines = [f"Wrote group.tsv and group.html: {len(runs)} runs, {outliers} of {len(self.table)} rows outlying"]
        if self.comparison:
            lines.append(f"Wrote {', '.join(file for name, file in FILES.items() if getattr(self.comparison, name))}")
        return "\n".join(lines)


def gather(runs: list[Run], out: Path, method: str | None, options: BidsOptions, record: Record) -> Group:
    table, missing, finished = list[Row](), list[str](), list[tuple[Run, Path]]()
    for run in runs:
        current = {path: own for path in _records(run, out, method) if (own := _rows(run, path, record))}
        rows = [row for own in current.values() for row in own]
        finished += [(run, path) for path in (*current, rows and dose_record(run, out)) if path]
        table += with_dose_columns(rows, run, out)
        missing += [run.name] * (not rows)
    if not table:
        raise InputError(out, "it holds no current results of these participants. Run the participant level first.")
    record.warn(*(f"{name} has no current result, and is left out." for name in missing))
    table = _with_outliers(table)
    _note_outliers(table, record)
    comparison = options.compare and compare(
        table, options.compare, options.lassen_regions, _input_noise(finished), record
    )

    def write(folder: Path) -> None:
        write_rows(folder / "group.tsv", table)
        for name, file in FILES.items():
            if rows := getattr(comparison, name, None):
                write_rows(folder / file, rows)
        if not options.products.no_report:
            from tracermap.pipelines.cohort.members import member_of
            from tracermap.pipelines.report.group import group_page
            from tracermap.pipelines.report.page import render
            from tracermap.pipelines.report.sessions import session_sections

            members = [member_of(run, path, out) for run, path in finished]
            compared = session_sections(**vars(comparison)) if comparison else []
            page = group_page(table, MEASURES, members, record.shareable(), compared)
            (folder / "group.html").write_text(render(page), "utf-8")
        record.write(folder / "group.json")

    # These files only restate the participants' results, and one that was edited is kept.
    with Destination(out, True, "group.json") as destination:
        destination.publish(write)
    return Group(str(out), table, record.warnings + destination.warnings, missing, comparison)


def _input_noise(finished: list[tuple[Run, Path]]) -> dict[tuple[str, str], float]:
    contents = [(run.name, read_json(path)) for run, path in finished]
    return {(name, own["settings"]["method"]["value"]): own["results"].get("input_sd", 0.0) for name, own in contents}


def _records(run: Run, out: Path, method: str | None) -> list[Path]:
    """The records of this run by any model, or by the one asked for."""
    own = entities(Path(run.name))

    def is_own(path: Path) -> bool:
        labels = {key: value for key, value in entities(path).items() if key not in ("space", "res", "seg", "model")}
        return path.name == "run.json" or labels == own

    found = [path for path in sorted((out / run.folder).glob("*run.json")) if is_own(path) and recorded_outputs(path)]
    return [path for path in found if not method or read_json(path)["settings"]["method"]["value"] == method.lower()]


def _rows(run: Run, path: Path, record: Record) -> list[Row]:
    content = read_json(path)
    if _has_changed_inputs(run, path, content["inputs"]):
        record.warn(f"{run.name}: an input has changed since {path.name} was written. Run the participant level again.")
        return []
    name = next(name for name in content["outputs"] if name.endswith(("kinpar.tsv", "regions.tsv")))
    labels = entities(Path(run.name))
    who = {"participant_id": f"sub-{labels['sub']}", "session": labels.get("ses"), "run": run.name}
    who["method"] = content["settings"]["method"]["value"]
    return [who | row for row in read_rows(path.with_name(name), TEXT_COLUMNS)]


def _has_changed_inputs(run: Run, record: Path, inputs: list[dict[str, Any]]) -> bool:
    """The user's index says where they lay. Elsewhere, or after a move, the cohort's own files stand in."""
    places = [Path(each.get("path") or resolved(each["key"])) for each in inputs]
    files = [file for file in places if file.exists()] or run.files_used(record)
    newer = [file for file in files if file.is_file() and file.stat().st_mtime > record.stat().st_mtime]
    return any(digest([file]) not in {each["sha256"] for each in inputs} for file in newer)


def _note_outliers(table: list[Row], record: Record) -> None:
    valued = [row for row in table if any(np.isfinite(row.get(name, np.nan)) for name in MEASURES)]
    judged = sum(np.isfinite(row["robust_z"]) for row in valued)
    if judged < max(len(valued), 1):
        reason = f"It needs {_FEWEST_PEERS} like runs, and {len(valued) - judged} of {len(valued)} values have fewer."
        note_check(record, OUTLIERS, Outcome.NOT_RUN, reason)
    if judged:
        note_check(record, OUTLIERS, Outcome.WARNED if any(row["outlier"] for row in table) else Outcome.PASSED)
        record.step(
            f"A value is an outlier if its logarithm lies over {_OUTLYING} scaled median absolute deviations from the "
            f"median of at least {_FEWEST_PEERS} runs of the same region, model and tracer, within its session where "
            "that has enough."
        )


def _with_outliers(rows: list[Row]) -> list[Row]:
    """Sessions may differ by design, as after a blocking drug, so each is judged by itself where it is large enough."""
    table, peers = [row | {"outlier": 0, "robust_z": np.nan} for row in rows], defaultdict(list)
    for row in table:
        measure = next((name for name in MEASURES if np.isfinite(row.get(name, np.nan))), None)
        if measure is not None:
            key = (row["method"], row["region"], measure, entities(Path(str(row["run"]))).get("trc"))
            for session in ((), (row["session"],)):
                peers[*key, session].append(row)
    for (_, _, measure, _, _), alike in sorted(peers.items(), key=lambda item: len(item[0][-1])):
        if len(alike) >= _FEWEST_PEERS:
            values = np.array([row[measure] for row in alike])
            values = np.log(values) if values.min() > 0 else values / (np.median(np.abs(values)) or 1)
            offsets = values - np.median(values)
            for row, z in zip(alike, offsets / max(1.4826 * np.median(np.abs(offsets)), _LEAST_SPREAD), strict=True):
                row["outlier"], row["robust_z"] = int(abs(z) > _OUTLYING), float(z)
    return table
