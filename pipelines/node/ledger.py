"""What has become of each patient's studies, in `state.json`. It holds no detail of the patient."""

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import Literal

import msgspec

from tracermap.pipelines.node.folders import Folders

log = logging.getLogger("tracermap.node")
NAME = "state.json"


def now() -> datetime:
    return datetime.now(UTC).replace(microsecond=0)


class Study(msgspec.Struct):
    received: datetime
    is_new: bool = False
    """Whether something has come that no job has seen. It is set before that is acknowledged."""
    contents: str = ""
    unused: str = ""
    """Why no job uses it, if none does."""
    is_removed: bool = False


class Version(msgspec.Struct):
    """One finished result."""

    number: int
    finished: datetime
    title: str
    jobs: list[str]
    fingerprint: str
    """Of the files that it was made from."""
    scans: list[str]
    warnings: int
    is_to_be_sent: bool
    sent: datetime | None = None
    send_problem: str = ""

    @property
    def is_pending(self) -> bool:
        return self.is_to_be_sent and self.sent is None


class Case(msgspec.Struct):
    """One injection, which may span several studies."""

    name: str
    title: str = ""
    scans: list[str] = []
    """Their folders within `received`."""
    studies: list[str] = []
    state: Literal["waiting", "running", "done", "refused", "failed"] = "waiting"
    reason: str = ""
    versions: list[Version] = []
    removed: list[str] = []
    """The scans that its last version used and `--keep` has removed."""


class Patient(msgspec.Struct):
    format: Literal[1] = 1
    studies: dict[str, Study] = {}
    cases: list[Case] = []
    problem: str = ""
    """Why its files could not be looked through."""

    def case(self, name: str) -> Case:
        return next(case for case in self.cases if case.name == name)


class Ledger:
    """The files are the only state, so a patient's folder may be deleted while the node runs."""

    def __init__(self, folders: Folders) -> None:
        self.folders, self.lock = folders, threading.RLock()
        self.changes = 0
        """A count, from which others see that there is something new."""
        self._reported: set[str] = set()

    def read(self, patient: str) -> Patient:
        try:
            return msgspec.json.decode((self.folders.root / patient / NAME).read_bytes(), type=Patient)
        except FileNotFoundError:
            return Patient()

    def read_all(self) -> dict[str, Patient]:
        found = {}
        for patient in self.folders.patients():
            try:
                found[patient] = self.read(patient)
            except (OSError, msgspec.DecodeError):
                if patient not in self._reported:
                    self._reported.add(patient)
                    log.error("%s: its %s is damaged or from a later release, so it is passed over.", patient, NAME)
        return found

    @contextmanager
    def changing(self, patient: str) -> Iterator[Patient]:
        with self.lock:
            state = self.read(patient)
            before = msgspec.json.encode(state)
            yield state
            if (after := msgspec.json.encode(state)) != before:
                self.folders.write(self.folders.root / patient / NAME, msgspec.json.format(after), mode=self.mode)
                self.changes += 1

    @property
    def mode(self) -> int:
        """Whoever may read the node's folder may read the files that hold no detail of a patient."""
        return self.folders.root.stat().st_mode & 0o644
