"""The options of `serve`."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

from tracermap.imaging.errors import InputError
from tracermap.pipelines.node.rules import node_settings
from tracermap.pipelines.options import parsers
from tracermap.pipelines.options.groups import output, switch
from tracermap.pipelines.options.job import Job
from tracermap.pipelines.options.network import HIGHEST_PORT, Sending, ae_title, pem_file, setting


def _port(value: Any, source: str) -> int:
    if not 0 <= (port := int(parsers.number(int, positive=False)(value, source))) <= HIGHEST_PORT:
        raise InputError(source, f"{value!r} is not a port. Give one up to {HIGHEST_PORT}, or 0 for any free one.")
    return port


@dataclass(frozen=True, kw_only=True)
class Tls:
    heading: ClassVar[str] = "Listening over TLS"

    tls_cert: str | None = pem_file("The node's certificate. With it, the node accepts nothing but TLS.")
    tls_key: str | None = pem_file("Its private key, if that is in a file of its own.")
    tls_ca: str | None = pem_file("The authority that must have signed each caller's certificate.")


@dataclass(frozen=True, kw_only=True)
class Limits:
    heading: ClassVar[str] = "Limits"

    jobs: int = setting("How many patients' jobs may run at once.", parsers.number(int), "N", default=1)
    max_job_time: float = setting("A job that takes longer is ended.", parsers.in_units("s"), "TIME", default="4h")
    """Seconds."""
    max_associations: int = setting("More at once are told to try later.", parsers.number(int), "N", default=10)
    max_object_size: float = setting("A larger object is refused.", parsers.in_units("MB"), "SIZE", default="2GB")
    """MB."""
    min_free_disk: float = setting("With less, objects are refused.", parsers.in_units("MB"), "SIZE", default="1GB")
    """MB."""
    keep: float | None = setting(
        "Remove a patient's received files once nothing has come for so long, such as 90d. Results stay.",
        parsers.in_units("s"),
        "TIME",
    )
    """Seconds."""


@dataclass(frozen=True, kw_only=True)
class ServeOptions:
    """Receive scans over the DICOM network, run the job that fits, and send the result to a PACS."""

    out: str | None = output("The folder for what is received, the results and index.html.", position="OUT")
    allow: tuple[str, ...] = setting(
        "The AE title of a caller that may send. Repeat it for each.", ae_title, "AE_TITLE", repeatable=True
    )
    port: int = setting("The port to listen on. 0 takes any free one.", _port, "N", default=11112)
    host: str = setting(
        "The address to listen on. The default is reached from this machine only.",
        parsers.text,
        "ADDRESS",
        default="127.0.0.1",
    )
    settle: float = setting(
        "How long nothing new must have come for a patient before a job starts.",
        parsers.in_units("s"),
        "TIME",
        default="60s",
    )
    """Seconds."""
    accept_cropped: bool = switch(
        "Use a series with fewer slices or frames than its header states, and do not wait for the rest.",
        affects_numbers=False,
    )
    config: str | None = setting(
        "A TOML file of these options, and of those of pet, tia and dose for each tracer or protocol.",
        parsers.text,
        "FILE",
    )
    quiet: bool = switch("Log only warnings and errors.", affects_numbers=False)
    sending: Sending
    tls: Tls
    limits: Limits


class _Serve(Job[ServeOptions]):
    """Its settings file also holds the options of the jobs that it runs, which `rules` reads."""

    def _stored(self, path: Path, given: Mapping[str, Any]) -> dict[str, Any]:
        return self.anchored(node_settings(path, self.options.keys()), path.parent)


SERVE = _Serve("serve", ServeOptions, "tracermap.pipelines.node.job:run")
