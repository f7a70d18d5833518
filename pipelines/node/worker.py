"""The process that does one task for the node: the task comes on standard input, and the reply goes to a file."""

import gc
import os
import sys
import warnings
from pathlib import Path
from threading import Thread

import msgspec

from tracermap.imaging.errors import InputError
from tracermap.pipelines.node.computing import compute
from tracermap.pipelines.node.planning import look_through
from tracermap.pipelines.node.plans import INPUT, RESULT, Compute, LookThrough, Reply
from tracermap.pipelines.node.reasons import Reasons, of_a_bug


def main() -> None:
    warnings.simplefilter("ignore")
    gc.set_threshold(500_000)
    task = msgspec.json.decode(sys.stdin.buffer.readline(), type=LookThrough | Compute)
    Thread(target=_end_with_the_node, daemon=True).start()
    Path(sys.argv[1]).write_bytes(msgspec.json.encode(_reply(task)))


def _end_with_the_node() -> None:
    """The pipe closes however the node ends, also by kill -9."""
    os.read(sys.stdin.fileno(), 1)
    os._exit(1)


def _reply(task: LookThrough | Compute) -> Reply:
    try:
        return Reply(look_through(task)) if isinstance(task, LookThrough) else Reply(warnings=compute(task))
    except InputError as error:
        scratch = [Path(task.scratch, name) for name in (INPUT, RESULT)] if isinstance(task, Compute) else []
        return Reply(refusal=Reasons(Path(task.received), *scratch).of(error))
    except Exception as error:
        return Reply(failure=f"It stopped with {of_a_bug(error)}.")


if __name__ == "__main__":
    main()
