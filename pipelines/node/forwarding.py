"""Sending finished results to the PACS until it has them."""

import threading
import time
from dataclasses import dataclass, field
from pathlib import Path

from tracermap.pipelines.network.sending import Sender, SendError
from tracermap.pipelines.node.ledger import Ledger, log, now
from tracermap.pipelines.node.reasons import of_a_bug

_FIRST_WAIT_S, _LONGEST_WAIT_S = 1.0, 60.0
_GLANCE_S = 0.2


@dataclass
class _Transfer:
    """After a restart all is sent again, under the same UIDs, which a PACS takes for copies."""

    stored: set[Path] = field(default_factory=set)
    due: float = 0.0
    wait: float = _FIRST_WAIT_S


def forward(sender: Sender, ledger: Ledger, stopping: threading.Event) -> None:
    """Versions go in their order, but one that the PACS refuses holds up no other."""
    transfers: dict[tuple[str, str, int], _Transfer] = {}
    seen = -1
    while not stopping.wait(_GLANCE_S):
        if seen != (seen := ledger.changes):
            pending = [
                (patient, case.name, version.number)
                for patient, state in ledger.read_all().items()
                for case in state.cases
                for version in case.versions
                if version.is_pending
            ]
            transfers = {key: transfers.get(key) or _Transfer() for key in pending}
        due = {key[:2] for key, transfer in transfers.items() if transfer.due <= time.monotonic()}
        for key in (key for key in transfers if key[:2] in due and not stopping.is_set()):
            transfer = transfers[key]
            try:
                _try(sender, ledger, *key, transfer.stored)
            except Exception as error:  # such as a full disk
                log.error("%s %s: the node met %s while sending, and will try again.", *key[:2], of_a_bug(error))
            transfer.due, transfer.wait = time.monotonic() + transfer.wait, min(2 * transfer.wait, _LONGEST_WAIT_S)


def _try(sender: Sender, ledger: Ledger, patient: str, name: str, number: int, stored: set[Path]) -> None:
    files, problem = sorted((ledger.folders.root / patient / name / str(number)).glob("*/dicom/*.dcm")), ""
    try:
        sender.store(files, stored)
    except SendError as error:
        problem = f"{error}."
    with ledger.changing(patient) as state:
        for version in (v for case in state.cases if case.name == name for v in case.versions if v.number == number):
            if not files:  # the user has deleted it
                version.is_to_be_sent = False
            elif not problem:
                version.sent = now()
                log.info("%s %s: version %d is stored at %s.", patient, name, number, sender.peer)
            elif problem != version.send_problem:
                log.warning(
                    "%s %s: version %d is not sent yet, and will be tried again. %s", patient, name, number, problem
                )
            version.send_problem = problem
