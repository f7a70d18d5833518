"""`serve`: start the receiver, the runners and the sender, and keep the index up to date until told to stop."""

import ipaddress
import logging
import threading
import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from filelock import FileLock, Timeout

from tracermap.imaging.errors import InputError
from tracermap.pipelines.network.connections import require_pynetdicom
from tracermap.pipelines.network.sending import sender_for
from tracermap.pipelines.node.agenda import Agenda
from tracermap.pipelines.node.folders import Folders
from tracermap.pipelines.node.forwarding import forward
from tracermap.pipelines.node.index import write_index
from tracermap.pipelines.node.ledger import Ledger, log
from tracermap.pipelines.node.options import SERVE, ServeOptions
from tracermap.pipelines.node.reasons import of_a_bug
from tracermap.pipelines.node.rules import read_rules, shared_by_all
from tracermap.pipelines.node.runner import Runner
from tracermap.pipelines.options.job import Request, require

_GLANCE_S, _TIDYING_S = 0.2, 60.0
_LONGEST_THERAPY_S = 14 * 86400
_LOCK = ".node-lock"


@dataclass(frozen=True)
class Stopped:
    warnings: list[str] = field(default_factory=list)

    def summary(self) -> str:
        return "The node has stopped. Unfinished work goes on at its next start."


def run(request: Request[ServeOptions]) -> Stopped:
    options = request.options
    root = Path(require(options.out, "the output folder")).absolute()
    require_pynetdicom("serve")
    from tracermap.pipelines.node.receiver import listening_context, make_server

    if not options.allow:
        raise InputError("--allow", "it is missing, and nobody may send without it. Give each caller's AE title.")
    rules = read_rules(Path(options.config), SERVE.options.keys()) if options.config else []
    sender, tls = sender_for(options.sending, root, also_listens=True), listening_context(options.tls)
    with make_server(options, tls) as server, _claimed(root), _logging(quiet=options.quiet):
        ledger = Ledger(Folders(root))
        agenda, stopping = Agenda(ledger, options.settle), threading.Event()
        agenda.resume()
        runner = Runner(options, rules, agenda)
        runners = [threading.Thread(target=runner.work, daemon=True) for _ in range(options.limits.jobs)]
        senders = [threading.Thread(target=forward, args=(sender, ledger, stopping), daemon=True)] if sender else []
        server.start(options.limits, agenda)
        try:
            with suppress(KeyboardInterrupt, SystemExit):  # the command turns SIGTERM into the latter
                for thread in (*runners, *senders):
                    thread.start()
                write_index(ledger)
                host, port = server.server_address[:2]
                log.info("Listening on %s:%d as %s%s.", host, port, options.sending.own_title, " over TLS" * bool(tls))
                if not tls and not ipaddress.ip_address(host).is_loopback:
                    log.warning("Without --tls-cert, scans travel unencrypted, and anyone can claim an allowed title.")
                if (options.limits.keep or _LONGEST_THERAPY_S) < _LONGEST_THERAPY_S:
                    log.warning("With so short a --keep, a therapy's last scan may come after its first was removed.")
                for option in shared_by_all(rules):
                    log.warning("In --config, %s describes one patient, and will be used for all whom it fits.", option)
                _tend(agenda, options.limits.keep)
        finally:
            stopping.set()
            server.stop()
            runner.stop()
            while sender and senders[0].is_alive():
                sender.break_off()
                senders[0].join(_GLANCE_S)
            for thread in filter(threading.Thread.is_alive, runners):
                thread.join()
    return Stopped()


def _tend(agenda: Agenda, keep_s: float | None) -> None:
    ledger, shown, tidied = agenda.ledger, None, -_TIDYING_S
    while True:
        time.sleep(_GLANCE_S)
        try:
            if time.monotonic() - tidied > min(_TIDYING_S, keep_s or _TIDYING_S):
                tidied, shown = time.monotonic(), None  # the user may have deleted a patient's folder
                if keep_s is not None:
                    agenda.remove_old(keep_s)
            if shown != (shown := ledger.changes):
                write_index(ledger)
        except OSError as error:
            log.error("The node met %s while writing its index or removing old studies.", of_a_bug(error))


@contextmanager
def _claimed(root: Path) -> Iterator[None]:
    in_the_way = [root / name for name in ("index.html", ".work", "run.json")]
    if root.is_file() or (
        not (root / _LOCK).exists() and not (root / ".key").exists() and any(map(Path.exists, in_the_way))
    ):
        raise InputError(root, "it holds something else, which the node could overwrite. Choose a folder of its own.")
    root.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(root / _LOCK, timeout=0).acquire()
    except Timeout:
        raise InputError(root, "another node is running there. Stop it, or choose another folder.") from None
    with lock:
        yield


@contextmanager
def _logging(*, quiet: bool) -> Iterator[None]:
    """Only the node's own lines get out. The libraries' warnings and logs quote headers."""
    handler, libraries = logging.StreamHandler(), [logging.getLogger(name) for name in ("pydicom", "pynetdicom")]
    handler.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(message)s", "%Y-%m-%d %H:%M:%S"))
    log.addHandler(handler)
    log.setLevel(logging.WARNING if quiet else logging.INFO)
    for logger in (log, *libraries):
        logger.propagate = False
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        log.removeHandler(handler)
        for logger in (log, *libraries):
            logger.propagate = True
