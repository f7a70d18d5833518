"""The Verification and Storage SCP."""

import shutil
import socket
import ssl
from functools import partial
from io import BytesIO
from socketserver import BaseServer
from threading import Thread
from typing import Any

import msgspec
from pydicom import Dataset, uid
from pynetdicom import AE, ALL_TRANSFER_SYNTAXES, AllStoragePresentationContexts, _config, build_context, evt
from pynetdicom.sop_class import Verification  # type: ignore[attr-defined]  # made when the module loads
from pynetdicom.transport import ThreadedAssociationServer

from tracermap.imaging.errors import InputError
from tracermap.pipelines.network.connections import TIMEOUT_S, acknowledge_at_once, hang_up, tls_context, tune
from tracermap.pipelines.node.agenda import Agenda
from tracermap.pipelines.node.inbox import NotUnderstoodError, keep, place_of
from tracermap.pipelines.node.ledger import log
from tracermap.pipelines.node.options import Limits, ServeOptions, Tls
from tracermap.pipelines.options.network import require_together

# PS3.4 table B.2-1
_SUCCESS, _OUT_OF_RESOURCES, _DOES_NOT_MATCH, _CANNOT_UNDERSTAND = 0x0000, 0xA700, 0xA900, 0xC000
_PREFERRED = [
    uid.ExplicitVRLittleEndian,
    uid.ImplicitVRLittleEndian,
    uid.JPEGLosslessSV1,
    uid.JPEGLossless,
    uid.JPEGLSLossless,
    uid.JPEG2000Lossless,
    uid.RLELossless,
    uid.ExplicitVRBigEndian,
]
# A sender that offers a choice is never asked for a lossy one. A deflated object could inflate past any limit.
_SYNTAXES = [
    *_PREFERRED,
    *(s for s in ALL_TRANSFER_SYNTAXES if s not in _PREFERRED and "Deflate" not in uid.UID(s).name),
]
_CLASSES = {Verification, *(context.abstract_syntax for context in AllStoragePresentationContexts)}
_LARGEST_PDU = 2**20


def listening_context(tls: Tls) -> ssl.SSLContext | None:
    require_together(tls, tls_key="tls_cert", tls_cert="tls_ca", tls_ca="tls_cert")
    return tls_context(ssl.Purpose.CLIENT_AUTH, tls.tls_ca, tls.tls_cert, tls.tls_key) if tls.tls_ca else None


class Server(ThreadedAssociationServer):
    """pynetdicom does the TLS handshake in the thread that accepts, where one silent caller would block all others."""

    daemon_threads = True
    request_queue_size = 64
    tls: ssl.SSLContext | None = None

    def process_request_thread(self, request: Any, client_address: Any) -> None:
        if self.tls is not None:
            try:
                request.settimeout(TIMEOUT_S)
                request = self.tls.wrap_socket(request, server_side=True)
            except OSError as error:
                reason = getattr(error, "reason", None) or type(error).__name__
                log.warning("Refused a connection from %s in the TLS handshake (%s).", client_address[0], reason)
                return self.shutdown_request(request)
        return super().process_request_thread(request, client_address)

    def start(self, limits: Limits, agenda: Agenda) -> None:
        self.bind(evt.EVT_C_STORE, _store, [limits, agenda])
        Thread(target=self.serve_forever, daemon=True).start()

    def stop(self) -> None:
        BaseServer.shutdown(self)  # pynetdicom's own expects a server that it started itself
        self.server_close()
        for association in self.active_associations:
            hang_up(association)


def make_server(options: ServeOptions, tls: ssl.SSLContext | None) -> Server:
    """It holds the port, and answers once it is started."""
    _config.LOG_HANDLER_LEVEL = "none"
    entity, limits = AE(options.sending.own_title), options.limits
    entity.require_calling_aet, entity.require_called_aet = list(options.allow), True
    entity.maximum_associations, entity.maximum_pdu_size = limits.max_associations, _LARGEST_PDU
    entity.network_timeout = TIMEOUT_S
    entity.add_supported_context(Verification)
    handlers: list[Any] = [
        (evt.EVT_CONN_OPEN, tune),
        (evt.EVT_CONN_OPEN, _bound_reads),
        (evt.EVT_REQUESTED, _offer_contexts),
        (evt.EVT_REJECTED, _log_rejection),
        (evt.EVT_PDU_RECV, _discard_excess, [limits]),
    ]
    try:
        server = entity.make_server((options.host, options.port), evt_handlers=handlers, server_class=Server)
    except (OSError, UnicodeError) as error:
        cause = getattr(error, "strerror", None) or "it is not an address"
        raise InputError(
            f"{options.host}:{options.port}", f"the node cannot listen there ({cause}). See --host and --port."
        ) from None
    assert isinstance(server, Server)
    server.tls = tls
    return server


def _bound_reads(event: Any) -> None:
    """pynetdicom reads a PDU of any stated length, from anyone, 4 kB at a time."""
    transport = event.assoc.dul.socket
    transport.recv = partial(_read, transport.socket)


def _read(connection: socket.socket, length: int) -> bytearray:
    """Fewer bytes than were asked for mean that the connection has ended."""
    if length > 2 * _LARGEST_PDU:
        raise ConnectionAbortedError("The PDU is far longer than was agreed.")
    data, filled = bytearray(length), 0
    while filled < length:
        acknowledge_at_once(connection)
        if not (count := connection.recv_into(memoryview(data)[filled:])):
            return data[:filled]
        filled += count
    return data


def _offer_contexts(event: Any) -> None:
    """Only those that are asked for. pynetdicom would copy all 170 classes with 40 syntaxes for each association."""
    asked: dict[str, set[str]] = {}
    for context in event.assoc.requestor.primitive.presentation_context_definition_list:
        asked.setdefault(context.abstract_syntax, set()).update(context.transfer_syntax)
    event.assoc.acceptor.supported_contexts = [
        build_context(kind, [each for each in _SYNTAXES if each in syntaxes] or _SYNTAXES[:1])
        for kind, syntaxes in asked.items()
        if kind in _CLASSES
    ]


def _log_rejection(event: Any) -> None:
    caller, reason = event.assoc.requestor, event.assoc.acceptor.primitive.reason_str
    log.warning("Rejected %r at %s: %s.", caller.ae_title, caller.address, reason)


class _Discarded(BytesIO):
    """Takes the rest of an object that is too large, so that it can be refused properly at its end."""

    def write(self, data: Any) -> int:
        return len(data)


def _discard_excess(event: Any, limits: Limits) -> None:
    message = event.assoc.dimse.message
    if message is not None and message.data_set.tell() > limits.max_object_size * 1e6:
        message.data_set = _Discarded()


def _store(event: Any, limits: Limits, agenda: Agenda) -> int | Dataset:
    def refuse(status: int, why: str) -> Dataset:
        log.warning("Refused an object from %r with status %04X: %s.", event.assoc.requestor.ae_title, status, why)
        answer = Dataset()
        answer.Status, answer.ErrorComment = status, why
        return answer

    request, folders = event.request, agenda.ledger.folders
    data = request.DataSet or BytesIO()
    size = data.seek(0, 2)
    if isinstance(data, _Discarded) or size > limits.max_object_size * 1e6:
        return refuse(_OUT_OF_RESOURCES, "it is larger than --max-object-size")
    try:
        place = place_of(data, event.context.transfer_syntax, folders)
        if not place.is_complete:
            return refuse(_DOES_NOT_MATCH, "it lacks the UID of its class, instance, series or study")
        if (place.sop_class, place.sop_instance) != (request.AffectedSOPClassUID, request.AffectedSOPInstanceUID):
            return refuse(_DOES_NOT_MATCH, "its UIDs are not those of the request")
        if shutil.disk_usage(folders.root).free - size < limits.min_free_disk * 1e6:
            return refuse(_OUT_OF_RESOURCES, "less than --min-free-disk would be left")
        keep(place, data, agenda)
    except NotUnderstoodError:
        return refuse(_CANNOT_UNDERSTAND, "it cannot be parsed")
    except (OSError, msgspec.DecodeError) as error:
        return refuse(_OUT_OF_RESOURCES, f"it could not be written ({type(error).__name__})")
    return _SUCCESS
