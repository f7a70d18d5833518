"""Timing, and the tables that every benchmark prints."""

import os
import subprocess
import sys
import time
from contextlib import suppress
from tempfile import TemporaryFile

import psutil

TRACERMAP = [sys.executable, "-c", "from tracermap.pipelines.interface.cli import main; main()"]


def command(words, **options):
    """Wall seconds and peak resident MB, mapped pages included."""
    began, peak = time.perf_counter(), 0
    with TemporaryFile("w+") as log, subprocess.Popen(list(map(str, words)), stdout=log, stderr=log, **options) as run:
        while run.poll() is None:
            with suppress(psutil.Error):
                peak = max(peak, psutil.Process(run.pid).memory_info().rss)
            time.sleep(0.01)
        if run.returncode:
            log.seek(0)
            raise RuntimeError(f"{words} failed: {log.read()}")
    return time.perf_counter() - began, peak / 1e6


def best(function, repeats=3, clock=time.perf_counter):
    """The least of a few timings. The first also loads and compiles."""
    times = []
    while len(times) < repeats and sum(times[1:]) < 8:
        began = clock()
        function()
        times.append(clock() - began)
    return min(times)


def cpu_seconds(function, repeats=3):
    return best(function, repeats, time.process_time)


def table(title, rows):
    def cell(value):
        return value if isinstance(value, str) else f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"

    names = list(dict.fromkeys(name for row in rows for name in row))
    lines = [names, ["---"] * len(names), *([cell(row.get(name, "")) for name in names] for row in rows)]
    print(f"\n### {title}\n", *(f"| {' | '.join(line)} |" for line in lines), sep="\n", flush=True)


def one_thread():
    return os.environ | dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "NUMBA_NUM_THREADS"), "1")
