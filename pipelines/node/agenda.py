"""Which patient is due. A therapy's scans come as several studies, so the quiet that counts is the patient's."""

import shutil
import threading
import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta

from tracermap.pipelines.node.ledger import Ledger, Study, log, now


class Agenda:
    def __init__(self, ledger: Ledger, settle_s: float) -> None:
        self.ledger, self.settle_s, self._changed = ledger, settle_s, threading.Condition(ledger.lock)
        self._due: dict[str, float] = {}
        self._writing, self._busy = Counter[str](), set[str]()
        self._marked: dict[str, set[str]] = defaultdict(set)
        """The studies that the ledger already has as new, so that their further slices cost no write."""
        self._retried: set[str] = set()
        """Those who are due only for another try. A backlog of these must not keep today's patients waiting."""
        self._is_closed = False

    def resume(self) -> None:
        """What was cut short goes on. What was refused is tried again, since its cause may have been mended."""
        for patient, state in self.ledger.read_all().items():
            unfinished = {study for case in state.cases if case.state != "done" for study in case.studies}
            again = [
                name for name, study in state.studies.items() if study.is_new or state.problem or name in unfinished
            ]
            if not again or not self._has_files(patient):
                continue
            self._due[patient] = time.monotonic() + self.settle_s
            if not any(study.is_new for study in state.studies.values()):
                self._retried.add(patient)
            with self.ledger.changing(patient) as current:
                for name in again:
                    current.studies[name].is_new = True
                for case in (case for case in current.cases if case.state == "running"):
                    case.state = "waiting"

    def _has_files(self, patient: str) -> bool:
        return self.ledger.folders.received(patient).is_dir()

    @contextmanager
    def receiving(self, patient: str, study: str) -> Iterator[None]:
        """Around the writing of one object. The ledger learns of it first, so that a restart cannot overlook it."""
        with self._changed:
            if study not in self._marked[patient] or not self._has_files(patient):
                with self.ledger.changing(patient) as state:
                    state.studies[study] = Study(now(), True, state.studies.get(study, Study(now())).contents)
                self._marked[patient].add(study)
                log.info("%s: receiving %s.", patient, study)
            self._writing[patient] += 1
        try:
            yield
        finally:
            with self._changed:
                self._writing[patient] -= 1
                self._retried.discard(patient)
                is_first = patient not in self._due
                self._due[patient] = time.monotonic() + self.settle_s
                if is_first:
                    self._changed.notify_all()

    def note_own_output(self, patient: str, study: str) -> None:
        """It starts nothing, but a study that holds nothing else is still listed."""
        with self.ledger.changing(patient) as state:
            if study not in state.studies or state.studies[study].is_removed:
                state.studies[study] = Study(now(), unused="It holds only tracermap's own output.")

    def take(self) -> str | None:
        """Wait for a patient who has settled. None means that the node is stopping."""
        with self._changed:
            while not self._is_closed:
                waiting = {patient: due for patient, due in self._due.items() if patient not in self._busy}
                settled = [
                    each for each, due in waiting.items() if due <= time.monotonic() and each not in self._retried
                ]
                patient = min(settled or waiting, key=waiting.__getitem__, default=None)
                if patient is None or (left := waiting[patient] - time.monotonic()) > 0:
                    self._changed.wait(None if patient is None else min(left, 3600))
                elif self._writing[patient]:
                    self._due[patient] = time.monotonic() + self.settle_s
                else:
                    del self._due[patient]
                    self._busy.add(patient)
                    return patient
        return None

    def finish(self, patient: str) -> None:
        """Its studies stay new if more has come meanwhile."""
        with self._changed:
            self._busy.discard(patient)
            self._changed.notify_all()
            if not self._is_active(patient):
                self._marked.pop(patient, None)
                with self.ledger.changing(patient) as state:
                    for study in state.studies.values():
                        study.is_new = False

    def postpone(self, patient: str, seconds: float) -> None:
        with self._changed:
            self._busy.discard(patient)
            self._due.setdefault(patient, time.monotonic() + seconds)
            self._changed.notify_all()

    def _is_active(self, patient: str) -> bool:
        return patient in self._due or patient in self._busy or bool(self._writing[patient])

    def remove_old(self, seconds: float) -> None:
        """A patient's received files go all at once, so that no job ever sees a part of a therapy."""
        folders = self.ledger.folders
        for patient, seen in self.ledger.read_all().items():
            if not self._has_files(patient) or any(
                now() - s.received < timedelta(seconds=seconds) for s in seen.studies.values()
            ):
                continue
            with self._changed, self.ledger.changing(patient) as state:
                if self._is_active(patient) or state.studies != seen.studies:
                    continue
                folders.received(patient).rename((scratch := folders.scratch()) / patient)
                for study in state.studies.values():
                    study.is_removed = True
                for case in (case for case in state.cases if case.versions):
                    case.removed = case.versions[-1].scans
            shutil.rmtree(scratch)
            log.info("%s: its received files were removed, as --keep asks.", patient)

    def close(self) -> None:
        with self._changed:
            self._is_closed = True
            self._changed.notify_all()
