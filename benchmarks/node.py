"""How fast the node receives 2,000 slices, beside pynetdicom's own storescp. dcmtk's storescu sends to both.

    python -m benchmarks.node [FOLDER]

FOLDER is where the files go, and should be on the disk that the node will use: the node waits for that disk after each
slice, and storescp does not.
"""

import os
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import psutil

from benchmarks.measuring import table
from test_images import exports as scanners
from tests import exports
from tests.node import peers, running

FRAMES, SLICES, SIZE = 25, 80, 128


def timed(pid, port, slices, environment):
    """Wall seconds, and the receiver's CPU seconds."""
    peers.until(lambda: peers.call("echoscu", port).returncode == 0)
    words = [peers.dcmtk("storescu"), "-aet", "SCANNER", "-aec", "TRACERMAP", "+sd", peers.HOST, str(port), slices]
    began, used = time.perf_counter(), sum(psutil.Process(pid).cpu_times()[:2])
    subprocess.run(words, env=os.environ | environment, check=True, timeout=peers.PATIENCE_S)
    return time.perf_counter() - began, sum(psutil.Process(pid).cpu_times()[:2]) - used


def of_storescp(folder, slices, environment):
    port = peers.free_port()
    words = [sys.executable, "-m", "pynetdicom", "storescp", "-q", "-ba", peers.HOST, "-od", folder, str(port)]
    with subprocess.Popen(words) as process:
        try:
            return *timed(process.pid, port, slices, environment), len([*folder.iterdir()])
        finally:
            process.kill()


def of_the_node(folder, slices, environment):
    with running.node(folder, settle="1d") as node:
        return *timed(node.process.pid, node.port, slices, environment), len(node.received())


def main():
    with TemporaryDirectory(dir=sys.argv[1] if len(sys.argv) > 1 else None) as scratch:
        values = np.random.default_rng(0).uniform(1, 9000, (FRAMES, SLICES, SIZE, SIZE))
        files = scanners.classic(values, start=60.0 * np.arange(FRAMES), duration=np.full(FRAMES, 60))
        slices, rows = exports.save(Path(scratch, "slices"), exports.visit(files, "benchmark")), []
        # Left alone, storescu waits for a TCP acknowledgement within each message, which storescp delays.
        for sender, environment in (
            ("storescu", {"TCP_NODELAY": "0"}),
            ("storescu, TCP_NODELAY=1", {"TCP_NODELAY": "1"}),
        ):
            for name, receive in (("storescp", of_storescp), ("tracermap serve", of_the_node)):
                (folder := Path(scratch, str(len(rows)))).mkdir()
                seconds, cpu, count = receive(folder, slices, environment)
                assert count == len(files)
                rows.append({"sender": sender, "receiver": name, "slices/s": count / seconds, "CPU s": cpu})
            rows[-1]["rate over storescp's"] = rows[-1]["slices/s"] / rows[-2]["slices/s"]
        table(f"Receiving {len(files):,} slices of {SIZE}×{SIZE}", rows)


if __name__ == "__main__":
    main()
