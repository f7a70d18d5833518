"""The `tracermap` process. This module imports next to nothing, so that Ctrl-C is handled from the first moment."""

import gc
import os
import signal
import sys
import warnings
from collections.abc import Sequence

_THREAD_LIMITS = ("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "MKL_NUM_THREADS", "ITK_GLOBAL_DEFAULT_NUMBER_OF_THREADS")
_INTERRUPTED = 130


def main() -> None:
    interrupts: list[int] = []

    def interrupt(number: int, _: object) -> None:
        interrupts.append(number)
        raise KeyboardInterrupt

    def on_unraisable(fault: "sys.UnraisableHookArgs") -> None:
        """Python drops what a finaliser or a callback from C raises, so the interrupt is sent again."""
        if interrupts:
            from threading import Timer

            Timer(0.05, signal.raise_signal, interrupts[-1:]).start()
        else:
            sys.__unraisablehook__(fault)

    try:
        sys.unraisablehook = on_unraisable
        if signal.getsignal(signal.SIGINT) is not signal.SIG_IGN:  # as it is in a shell's background
            signal.signal(signal.SIGINT, interrupt)
        signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))
        # The engine's workers are the only threads that should compute.
        os.environ.update(dict.fromkeys(_THREAD_LIMITS, "1"))
        warnings.simplefilter("ignore")  # a library's warning may quote a patient's details from a header
        # Imports make millions of objects that are never garbage. Searching them takes a fifth of a short run.
        gc.set_threshold(500_000)
        from tracermap.pipelines.interface.unneeded import skip_unneeded_imports

        skip_unneeded_imports()
        status = run(sys.argv[1:])
        signal.signal(signal.SIGINT, signal.SIG_IGN)
    except BaseException as error:
        # A library that is interrupted while it loads may raise an error of its own, such as ImportError.
        if not (interrupts or isinstance(error, KeyboardInterrupt)):
            raise
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        print("tracermap: interrupted; no unfinished result was kept.", file=sys.stderr)
        status = _INTERRUPTED
    gc.freeze()
    sys.exit(status)


def run(words: Sequence[str]) -> int:
    """The exit status: 0 done, 2 bad input or usage. A bug raises, which Python ends with 1."""
    from tracermap.pipelines.interface.command import exit_status

    return exit_status(words)
