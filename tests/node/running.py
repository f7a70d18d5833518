"""A node in its own process, seen as its user sees it: through its log, its index and its folder."""

import html
import re
import subprocess
import sys
from collections import namedtuple
from contextlib import contextmanager

from tests import exports
from tests.node import peers

TRACERMAP = [sys.executable, "-c", "from tracermap.pipelines.interface.cli import main; main()"]
QUICK = '[tia]\nmethod = "mono"\nregister = "off"\nresolution = "off"\n[dose]\nmethod = "local"\n'
Row = namedtuple("Row", "state text links")


class Node:
    def __init__(self, out, process, log):
        self.out, self.process, self._log, self._batches = out, process, log, 0
        self.port = int(self.until(lambda: re.search(r"Listening on 127.0.0.1:(\d+)", self.log))[1])

    @property
    def log(self):
        return self._log.read_text()

    def until(self, condition):
        def while_alive():
            assert self.process.poll() is None, self.log
            return condition()

        return peers.until(while_alive, lambda: self.log)

    def store(self, *paths, options=()):
        """With dcmtk, over one association."""
        sent = peers.call("storescu", self.port, *paths, options=("+sd", "+r", "--required", *options))
        assert sent.returncode == 0 and "Response (Success)" in sent.stdout, sent.stdout

    def send(self, *series, options=()):
        self._batches += 1
        folder = self._log.with_name(f"{self._log.name}-batch{self._batches}")
        self.store(exports.save(folder, *series), options=options)

    def rows(self):
        found = re.findall(r'<tr data-state="(\w+)">(.*?)</tr>', (self.out / "index.html").read_text(), re.DOTALL)
        return [
            Row(state, html.unescape(re.sub("<.*?>", " ", row)), re.findall('href="(.*?)"', row))
            for state, row in found
        ]

    def reaches(self, *states, text=""):
        """The index's rows, once they have these states and one of them has the text."""

        def reached():
            rows = self.rows()
            assert "failed" in states or all(row.state != "failed" for row in rows), self.log
            return (
                sorted(row.state for row in rows) == sorted(states) and any(text in row.text for row in rows) and rows
            )

        return self.until(reached)

    def latest(self, job):
        """The folder of the newest report of that job."""
        return (self.out / next(link for row in self.rows() for link in row.links if f"/{job}/" in link)).parent

    def received(self):
        return sorted(self.out.glob("*/received/*/series-*/*.dcm"))

    def kill(self):
        self.process.kill()
        self.process.wait()


@contextmanager
def node(folder, *words, config=QUICK, settle="0.3s"):
    """It works in `folder/out`, and so goes on where an earlier one stopped."""
    (folder / "node.toml").write_text(config)
    log = folder / f"log{len(list(folder.glob('log?')))}"
    command = [*TRACERMAP, "serve", folder / "out", "--port", 0, "--allow", "SCANNER", "--settle", settle, *words]
    command += ["--config", folder / "node.toml"]
    with log.open("w") as stream, subprocess.Popen(list(map(str, command)), stdout=stream, stderr=stream) as process:
        try:
            yield Node(folder / "out", process, log)
            if process.poll() is None:
                process.terminate()
                assert process.wait(peers.PATIENCE_S) == 0 and "Traceback" not in log.read_text(), log.read_text()
        finally:
            process.kill()
