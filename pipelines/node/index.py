"""`index.html`: every study, with its state and its reports."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from tracermap.pipelines.node.ledger import Case, Ledger, Patient, Study, Version


@dataclass(frozen=True)
class Row:
    patient: str
    name: str
    study: Study
    state: str
    reason: str = ""
    case: Case | None = None
    versions: list[Version] = field(default_factory=list)
    """The latest first."""


def write_index(ledger: Ledger) -> None:
    rows = [row for patient, state in ledger.read_all().items() for row in _rows(patient, state)]
    rows.sort(key=lambda row: row.study.received, reverse=True)
    loader = FileSystemLoader(Path(__file__).parent)
    environment = Environment(loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True)
    environment.filters["local"] = lambda when: f"{when.astimezone():%Y-%m-%d %H:%M}"
    page = environment.get_template("index.html").render(rows=rows)
    ledger.folders.write(ledger.folders.root / "index.html", page.encode(), mode=ledger.mode)


def _rows(patient: str, state: Patient) -> Iterator[Row]:
    """A study has a row for each injection that uses it."""
    for name, study in state.studies.items():
        cases = [case for case in state.cases if name in case.studies]
        for case in cases:
            yield Row(patient, name, study, *_state(study, case, state), case, case.versions[::-1])
        if not cases:
            yield Row(patient, name, study, *_state(study, None, state))


def _state(study: Study, case: Case | None, patient: Patient) -> tuple[str, str]:
    if case and case.state == "running":
        return case.state, ""
    if study.is_new:
        return "waiting", ""
    if patient.problem:
        return "failed", patient.problem
    if case is None:
        return "removed" if study.is_removed else "kept", study.unused
    if case.state != "done":
        return case.state, case.reason
    if pending := [version for version in case.versions if version.is_pending]:
        return "sending", pending[-1].send_problem
    return "sent" if case.versions[-1].sent else "done", ""
