"""From the words of a command line to what it prints, and its exit status."""

import errno
import os
import sys
from collections.abc import Sequence
from typing import Any

from tracermap.imaging.errors import InputError
from tracermap.pipelines.interface import arguments
from tracermap.pipelines.options.job import Job, require


def exit_status(words: Sequence[str]) -> int:
    try:
        command = arguments.parse(words)
        if isinstance(command, str):
            _show(command)
            return 0
        return _run_job(*command)
    except arguments.UsageError as error:
        return _refuse(str(error))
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


def _run_job(job: Job[Any], given: dict[str, Any]) -> int:
    request = job.parse(given)
    if "out" in job.options:
        require(request.options.out, "the output (-o OUT)")
    outcome = job.execute(request)
    for warning in outcome.warnings:
        print(f"warning: {_printable(warning)}", file=sys.stderr)
    if not request.control.get("quiet"):
        _show(outcome.summary())
    return 2 if getattr(outcome, "failed", False) else 0


def _show(text: str) -> None:
    try:
        print(_printable(text), flush=True)
    except BrokenPipeError:  # a reader such as `head` has seen enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _refuse(message: str) -> int:
    print(f"tracermap: error: {_printable(message)}", file=sys.stderr)
    return 2


def _printable(text: str) -> str:
    """Names from files must not steer the terminal, nor fail in its encoding."""
    encoding = sys.stdout.encoding or "utf-8"
    return (
        "".join(c if c.isprintable() or c == "\n" else " " for c in text).encode(encoding, "replace").decode(encoding)
    )
