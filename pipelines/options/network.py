"""The options that say where DICOM output is sent, and as whom."""

import re
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

from tracermap.imaging.errors import InputError
from tracermap.pipelines.options import parsers
from tracermap.pipelines.options.declaration import Parser, flag, option

OWN_TITLE = "TRACERMAP"
HIGHEST_PORT = 65535


class Peer(NamedTuple):
    title: str
    host: str
    port: int

    def __str__(self) -> str:
        return f"{self.title}@{f'[{self.host}]' if ':' in self.host else self.host}:{self.port}"


def ae_title(value: Any, source: str) -> str:
    title = parsers.text(value, source).strip()
    if not re.fullmatch(r"[ -\[\]-~]{1,16}", title):
        raise InputError(source, f"{value!r} is not an AE title. Use 1 to 16 ASCII characters, and no backslash.")
    return title


def _peer(value: Any, source: str) -> Peer:
    found = re.fullmatch(r"(.+)@(?:\[([\w:.%]+)\]|([\w.-]+)):(\d{1,5})", parsers.text(value, source).strip(), re.ASCII)
    if not found or not 0 < int(found[4]) <= HIGHEST_PORT:
        raise InputError(source, f"{value!r} is not AE_TITLE@HOST:PORT. Write it like PACS@10.0.0.5:104.")
    return Peer(ae_title(found[1], source), found[2] or found[3], int(found[4]))


def setting(help: str, parse: Parser, placeholder: str, **details: Any) -> Any:
    """An option that changes no number, and so is not repeated by a run's settings file."""
    return option(help, parse, placeholder=placeholder, affects_numbers=False, **details)


def pem_file(help: str) -> Any:
    return setting(help, parsers.text, "FILE", is_path=True)


def require_together(group: Any, **needs: str) -> None:
    """Each keyword is an option of the group, and its value the option that it has no use without."""
    for name, needed in needs.items():
        if getattr(group, name) and not getattr(group, needed):
            raise InputError(flag(name), f"it has no use without {flag(needed)}. Give both, or neither.")


@dataclass(frozen=True, kw_only=True)
class Sending:
    heading: ClassVar[str] = "Sending to a PACS"

    send: Peer | None = setting(
        "Store the DICOM output there, with a summary of the report.", _peer, "AE_TITLE@HOST:PORT"
    )
    ae_title: str | None = setting(f"The title by which others know us. The default is {OWN_TITLE}.", ae_title, "TITLE")
    send_ca: str | None = pem_file("Send over TLS, to a PACS whose certificate this authority signed.")
    send_cert: str | None = pem_file("Our certificate, for a PACS that asks for one.")
    send_key: str | None = pem_file("Its private key, if that is in a file of its own.")

    @property
    def own_title(self) -> str:
        return self.ae_title or OWN_TITLE
