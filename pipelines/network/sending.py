"""Storing a result's DICOM files at a PACS."""

import ssl
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from tracermap.imaging.errors import InputError
from tracermap.pipelines.network.connections import (
    TIMEOUT_S,
    acknowledge_at_once,
    hang_up,
    require_pynetdicom,
    tls_context,
    tune,
)
from tracermap.pipelines.network.summary import SUMMARY
from tracermap.pipelines.options.network import Sending, require_together
from tracermap.pipelines.results.publish import recorded_outputs

_CONNECTING_S = 15
_BROKEN = "the transfer broke off"


class SendError(Exception):
    """Not everything was stored. The message names no patient and no file."""


class Sender:
    def __init__(self, sending: Sending) -> None:
        assert sending.send is not None
        require_pynetdicom("--send")
        self.peer, self.own_title, self.tls = sending.send, sending.own_title, None
        self._connected: Any = None
        if sending.send_ca is not None:
            self.tls = tls_context(ssl.Purpose.SERVER_AUTH, sending.send_ca, sending.send_cert, sending.send_key)

    def store(self, files: Sequence[Path], stored: set[Path] | None = None) -> None:
        """Those in `stored` are passed over, and it gains each one that the PACS takes, also if others fail."""
        from pydicom.filereader import read_file_meta_info

        # Summaries come last, so that they never announce maps that are still on their way.
        files = sorted(files, key=lambda file: file.name == SUMMARY)
        stored = set() if stored is None else stored
        classes = {file: read_file_meta_info(file).MediaStorageSOPClassUID for file in files if file not in stored}
        if not classes:
            return
        association, faults = self._associate(set(classes.values())), dict[str, None]()
        try:
            accepted = {context.abstract_syntax for context in association.accepted_contexts}
            for file, kind in classes.items():
                fault = _store(association, file) if kind in accepted else f"it does not take {kind.name}"
                if fault is None:
                    stored.add(file)
                else:
                    faults[fault] = None
                if fault == _BROKEN:
                    break
            else:
                association.release()
        finally:
            if association.is_established:
                association.abort()
        if faults:
            done = sum(file in stored for file in files)
            raise SendError(f"{self.peer} stored {done} of {len(files)} objects: {', and '.join(faults)}")

    def break_off(self) -> None:
        """End the transfer that another thread is in, if there is one."""
        hang_up(self._connected)

    def _note(self, event: Any) -> None:
        self._connected = event.assoc

    def _associate(self, classes: set[Any]) -> Any:
        from pydicom.uid import ExplicitVRLittleEndian, ImplicitVRLittleEndian
        from pynetdicom import AE, evt

        entity, self._connected = AE(self.own_title), None
        entity.connection_timeout = _CONNECTING_S
        entity.acse_timeout = entity.dimse_timeout = entity.network_timeout = TIMEOUT_S
        for kind in sorted(classes):
            entity.add_requested_context(kind, [ExplicitVRLittleEndian, ImplicitVRLittleEndian])
        try:
            association: Any = entity.associate(
                self.peer.host,
                self.peer.port,
                ae_title=self.peer.title,
                tls_args=(self.tls, self.peer.host) if self.tls else None,
                evt_handlers=[
                    (evt.EVT_CONN_OPEN, tune),
                    (evt.EVT_CONN_OPEN, self._note),
                    (evt.EVT_DATA_SENT, _hurry),
                ],
            )
        except (OSError, UnicodeError):
            raise SendError(f"the host of {self.peer} was not found") from None
        if association.is_established:
            return association
        if association.is_rejected:
            reason = association.acceptor.primitive.reason_str
            raise SendError(f"{self.peer} rejected the association from {self.own_title} ({reason})")
        if association.rejected_contexts:
            raise SendError(f"{self.peer} takes none of {', '.join(sorted(kind.name for kind in classes))}")
        over_tls = ", or one side did not accept the other's certificate" if self.tls else ""
        raise SendError(
            f"{self.peer} {'broke off or did not answer' if self._connected else 'could not be reached'}{over_tls}"
        )


def _hurry(event: Any) -> None:
    with suppress(OSError, AttributeError):  # the connection has just closed
        acknowledge_at_once(event.assoc.dul.socket.socket)


def _store(association: Any, file: Path) -> str | None:
    """What went wrong, if anything. A warning means that the object was stored (PS3.4 B.2.3)."""
    from pynetdicom.status import STORAGE_SERVICE_CLASS_STATUS, code_to_category

    try:
        status = association.send_c_store(file).get("Status")
    except RuntimeError:  # the association has ended
        status = None
    if status is None:
        return _BROKEN
    if code_to_category(status) in ("Success", "Warning"):
        return None
    # The PACS's own comment is not shown, since it may quote the patient's details.
    meaning = STORAGE_SERVICE_CLASS_STATUS.get(status, ("", ""))[1] or "failure"
    return f"it answered with status {status:04X} ({meaning})"


def sender_for(sending: Sending, out: object, *, also_listens: bool = False) -> Sender | None:
    """Call it before anything is computed, so that options that cannot work cost no time."""
    require_together(sending, send_key="send_cert", send_cert="send_ca", send_ca="send")
    if not also_listens:
        require_together(sending, ae_title="send")
    if sending.send is not None and out is None:
        raise InputError("--send", "the result is written before it is sent, so that it cannot be lost. Give out= too.")
    return Sender(sending) if sending.send else None


def send_output(sender: Sender, record: Path) -> list[str]:
    """Send the DICOM files that a finished run lists, and say so."""
    files = [record.parent / name for name in recorded_outputs(record) if name.endswith(".dcm")]
    try:
        sender.store(files)
    except SendError as error:
        raise InputError(
            "--send",
            f"{error}. The result is complete, and stays in the output folder. Check the PACS, and then send the "
            "files in its folder dicom with any DICOM program, or run again with --overwrite.",
        ) from None
    return [f"Stored {len(files)} objects at {sender.peer}."]
