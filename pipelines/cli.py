"""The `tracermap` command."""

import errno
import gc
import os
import signal
import sys
import warnings
from collections.abc import Sequence
from typing import Any, NoReturn

from cyclopts import App, CycloptsError, Parameter

from tracermap import __version__
from tracermap.imaging.errors import InputError
from tracermap.pipelines.options import JOBS

_THREAD_LIMITS = ("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "MKL_NUM_THREADS", "ITK_GLOBAL_DEFAULT_NUMBER_OF_THREADS")


def main() -> NoReturn:
    # The engine's workers are the only threads that should compute.
    os.environ.update(dict.fromkeys(_THREAD_LIMITS, "1"))
    warnings.simplefilter("ignore")  # a library's warning may quote a patient's details from a header
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))
    # Imports make millions of objects that are never garbage. Searching them takes a fifth of a short run.
    gc.set_threshold(500_000)
    status = run(sys.argv[1:])
    gc.freeze()
    sys.exit(status)


def run(arguments: Sequence[str]) -> int:
    """The exit status: 0 done, 2 bad input or usage. A bug raises, which Python ends with 1."""
    app = App(
        name="tracermap",
        help="Quantitative maps from dynamic PET and serial SPECT. Quantities carry their unit, as in 35min or 7.4GBq.",
        version=__version__,
        default_parameter=Parameter(negative=()),
        help_format="plaintext",
    )
    for order, (name, (options_class, _)) in enumerate(JOBS.items()):
        app.command(options_class, name=name, sort_key=order)
    try:
        command, bound, _ = app.parse_args(list(arguments), exit_on_error=False, print_error=False)
        job = next((name for name, (options_class, _) in JOBS.items() if options_class is command), None)
        if job is None:
            command(*bound.args, **bound.kwargs)
            return 0
        return _run_job(job, dict(bound.arguments))
    except CycloptsError as error:
        return _refuse(f"{error} See tracermap{''.join(f' {a}' for a in arguments[:1] if a in JOBS)} --help.")
    except InputError as error:
        return _refuse(str(error))
    except OSError as error:
        full = error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
        way_out = (
            "Free some disk space, or point -o and TMPDIR elsewhere." if full else "Check the path and its permissions."
        )
        return _refuse(f"{error.filename or 'the output'}: {error.strerror or error}. {way_out}")
    except MemoryError:
        return _refuse("the machine ran out of memory. Lower --memory or --workers.")
    except KeyboardInterrupt:
        print("tracermap: interrupted; no unfinished result was kept.", file=sys.stderr)
        return 130


def _run_job(job: str, given: dict[str, Any]) -> int:
    from pkgutil import resolve_name

    from tracermap.pipelines.settings import make_options, require

    options = make_options(job, given)
    if hasattr(options, "out"):
        require(options, "out", "the output (-o OUT)")
    outcome = resolve_name(f"tracermap.pipelines.{JOBS[job][1]}")(options)
    for warning in outcome.warnings:
        print(f"warning: {_printable(warning)}", file=sys.stderr)
    if not getattr(options, "quiet", False):
        print(_printable(outcome.summary()))
    return 2 if getattr(outcome, "failed", False) else 0


def _refuse(message: str) -> int:
    print(f"tracermap: error: {_printable(message)}", file=sys.stderr)
    return 2


def _printable(text: str) -> str:
    """Names from files must not steer the terminal, nor fail in its encoding."""
    encoding = sys.stdout.encoding or "utf-8"
    return (
        "".join(c if c.isprintable() or c == "\n" else " " for c in text).encode(encoding, "replace").decode(encoding)
    )
