"""Working through the patients who are due, with a process for each task."""

import os
import shutil
import subprocess
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import msgspec

from tracermap.pipelines.node.agenda import Agenda
from tracermap.pipelines.node.ledger import Case, Patient, Version, log, now
from tracermap.pipelines.node.options import ServeOptions
from tracermap.pipelines.node.plans import RESULT, Compute, Findings, LookThrough, Plan, Reply
from tracermap.pipelines.node.reasons import of_a_bug
from tracermap.pipelines.node.rules import Rule

_ATTEMPTS = 3
"""For a process that is killed, as when memory runs out."""
_AFTER_A_FAULT_S = 60


class _StoppedError(Exception):
    """The node is stopping. The ledger keeps the work open for its next start."""


class Runner:
    def __init__(self, options: ServeOptions, rules: Sequence[Rule], agenda: Agenda) -> None:
        self.options, self.rules, self.agenda = options, list(rules), agenda
        self.ledger, self.folders = agenda.ledger, agenda.ledger.folders
        self._stopping, self._processes = threading.Event(), set[subprocess.Popen[bytes]]()

    def work(self) -> None:
        """Several threads may do this, each for another patient."""
        while (patient := self.agenda.take()) is not None:
            try:
                self._see_to(patient)
                self.agenda.finish(patient)
            except _StoppedError:
                return
            except Exception as error:  # such as a full disk
                log.error("%s: the node met %s, and will try again.", patient, of_a_bug(error))
                self.agenda.postpone(patient, _AFTER_A_FAULT_S)

    def stop(self) -> None:
        self._stopping.set()
        self.agenda.close()
        for process in list(self._processes):
            process.kill()

    def _see_to(self, patient: str) -> None:
        received, options = self.folders.received(patient), self.options
        if not received.is_dir():
            return
        with self._scratch() as scratch:
            reply = self._attempt(
                LookThrough(str(received), self.rules, options.settle, options.accept_cropped), scratch
            )
        with self.ledger.changing(patient) as state:
            state.problem = reply.refusal or reply.failure
            due = _enter(patient, reply.findings, state) if reply.findings else []
        if state.problem:
            log.error("%s: its files could not be looked through. %s", patient, state.problem)
        for name, plan in due:
            self._compute(patient, name, plan)

    def _compute(self, patient: str, name: str, plan: Plan) -> None:
        folder, received = self.folders.root / patient / name, str(self.folders.received(patient))
        with self.ledger.changing(patient) as state:
            case = state.case(name)
            case.state, number = "running", len(case.versions) + 1
        log.info("%s %s: running %s on %s.", patient, name, " and ".join(plan.jobs), plan.title)
        earlier = str(folder / str(number - 1)) if number > 1 else None
        with self._scratch() as scratch:
            reply = self._attempt(
                Compute(received, plan, str(scratch / "task"), f"{patient} {name}", number, earlier), scratch
            )
            with self.ledger.changing(patient) as state:
                case = state.case(name)
                case.reason = reply.refusal or reply.failure
                case.state = "refused" if reply.refusal else "failed" if reply.failure else "done"
                if case.state == "done":
                    # A folder of this number can only be from a node that was killed between these two steps.
                    shutil.rmtree(folder / str(number), ignore_errors=True)
                    self.folders.move(scratch / "task" / RESULT, folder / str(number))
                    is_sent = self.options.sending.send is not None
                    case.versions.append(
                        Version(
                            number, now(), plan.title, plan.jobs, plan.fingerprint, plan.used, reply.warnings, is_sent
                        )
                    )
        if case.reason:
            log.warning("%s %s: %s. %s", patient, name, case.state, case.reason)
        else:
            log.info("%s %s: version %d is done.", patient, name, number)

    @contextmanager
    def _scratch(self) -> Iterator[Path]:
        scratch = self.folders.scratch()
        try:
            yield scratch
        finally:
            shutil.rmtree(scratch, ignore_errors=True)

    def _attempt(self, task: LookThrough | Compute, scratch: Path) -> Reply:
        for _ in range(_ATTEMPTS):
            shutil.rmtree(scratch / "task", ignore_errors=True)
            try:
                status = self._in_own_process(task, scratch)
            except subprocess.TimeoutExpired:
                return Reply(failure="It took longer than --max-job-time.")
            if self._stopping.is_set():
                raise _StoppedError
            if status == 0:
                return msgspec.json.decode((scratch / "reply").read_bytes(), type=Reply)
        how = f"was killed by signal {-status}" if status < 0 else f"ended with status {status}"
        return Reply(failure=f"Its process {how}, at each of {_ATTEMPTS} attempts. Memory may have run out.")

    def _in_own_process(self, task: LookThrough | Compute, scratch: Path) -> int:
        """What it prints is dropped, since libraries quote headers. Its temporary files stay in the private folder."""
        process = subprocess.Popen(
            [sys.executable, "-P", "-m", "tracermap.pipelines.node.worker", scratch / "reply"],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            env=os.environ | {"TMPDIR": str(scratch)},
            start_new_session=True,  # Ctrl-C is for the node, which then ends its jobs itself
        )
        assert process.stdin is not None
        self._processes.add(process)
        try:
            if self._stopping.is_set():
                raise _StoppedError
            with suppress(BrokenPipeError):
                process.stdin.write(msgspec.json.encode(task) + b"\n")
                process.stdin.flush()
            return process.wait(self.options.limits.max_job_time)
        finally:
            process.kill()
            process.wait()
            with suppress(BrokenPipeError):
                process.stdin.close()
            self._processes.discard(process)


def _enter(patient: str, findings: Findings, state: Patient) -> list[tuple[str, Plan]]:
    """Bring the ledger up to date. Returns the cases that need a new version."""
    for name, study in state.studies.items():
        if name in findings.contents:
            if (unused := findings.unused.get(name, "")) not in ("", study.unused):
                log.info("%s %s: kept. %s", patient, name, unused)
            study.contents, study.unused = findings.contents[name], unused
    due, unmatched = [], list(state.cases)
    for plan in findings.plans:
        case = _case_for(plan, unmatched, state)
        last = case.versions[-1] if case.versions else None
        case.title, case.scans, case.studies, case.reason = plan.title, plan.scans, plan.studies, plan.refusal
        case.removed = [scan for scan in case.removed if scan not in plan.scans]
        if case.removed:
            case.reason = "Scans that its last version used were removed by --keep. Send them again."
        if case.reason:
            case.state = "refused"
            log.warning("%s %s: refused. %s", patient, case.name, case.reason)
        elif last and last.fingerprint == plan.fingerprint:
            case.state = "done"
        else:
            case.state = "waiting"
            due.append((case.name, plan))
    for case in (case for case in unmatched if not case.removed):
        if case.versions:
            case.state, case.reason = "refused", "Its scans are gone, or now belong to another injection."
        else:
            state.cases.remove(case)
    return due


def _case_for(plan: Plan, unmatched: list[Case], state: Patient) -> Case:
    """A case is known by its scans and not by its injection, whose stated time may be corrected."""
    kind = "pet" if plan.jobs == ["pet"] else "therapy"
    known = [case for case in unmatched if case.name.startswith(kind) and {*case.scans, *case.removed} & {*plan.scans}]
    if known:
        unmatched.remove(case := max(known, key=lambda case: len(case.versions)))
        return case
    numbers = [int(case.name.rpartition("-")[2]) for case in state.cases if case.name.startswith(kind)]
    state.cases.append(case := Case(f"{kind}-{max(numbers, default=0) + 1}"))
    return case
