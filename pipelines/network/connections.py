"""The library, TLS, and the settings of a connection."""

import socket
import ssl
from contextlib import suppress
from importlib.util import find_spec
from typing import Any

from tracermap.imaging.errors import InputError
from tracermap.pipelines.options.extras import missing_extra

TIMEOUT_S = 60
"""For a peer that has gone silent."""


def require_pynetdicom(source: str) -> None:
    if find_spec("pynetdicom") is None:
        raise missing_extra("pynetdicom", source)


def tls_context(purpose: ssl.Purpose, authority: str, certificate: str | None, key: str | None) -> ssl.SSLContext:
    """Only a peer whose certificate `authority` signed is accepted."""
    try:
        context = ssl.create_default_context(purpose, cafile=authority)
    except OSError as error:
        raise InputError(authority, f"{_fault(error, 'a certificate')}. Give the authority's, as PEM.") from None
    context.verify_mode, context.minimum_version = ssl.CERT_REQUIRED, ssl.TLSVersion.TLSv1_2
    try:
        if certificate is not None:
            context.load_cert_chain(certificate, key, password="")  # a service has nobody to ask for one
    except OSError as error:
        files = " and ".join(filter(None, (certificate, key)))
        cause = _fault(error, "a certificate with its own key")
        raise InputError(files, f"{cause}. Give both as PEM, without a password.") from None
    return context


def _fault(error: OSError, expected: str) -> str:
    return f"it is not {expected}" if isinstance(error, ssl.SSLError) else f"it cannot be read ({error.strerror})"


def tune(event: Any) -> None:
    """pynetdicom waits for ever on a peer that stalls within a message, and lets TCP hold back each short one."""
    connection = event.assoc.dul.socket.socket
    connection.settimeout(TIMEOUT_S)
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)


def acknowledge_at_once(connection: socket.socket) -> None:
    """Many peers write a message in two parts, and wait in between for a TCP acknowledgement that Linux delays."""
    if hasattr(socket, "TCP_QUICKACK"):
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_QUICKACK, 1)


def hang_up(association: Any) -> None:
    """From another thread, and at once. pynetdicom's threads would keep the process alive until they time out."""
    with suppress(OSError, AttributeError):  # it has just ended by itself
        association.dul.socket.socket.shutdown(socket.SHUT_RDWR)
