"""The other ends of the network: dcmtk, Orthanc, and a PACS that fails on cue. All are on loopback."""

import json
import os
import shutil
import socket
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path

import pydicom
import pytest
from pynetdicom import AE, AllStoragePresentationContexts, evt

HOST = "127.0.0.1"
PATIENCE_S = 600


def until(condition, what=lambda: ""):
    """Its first true value. The limit is only there to end a test that has failed."""
    deadline = time.monotonic() + PATIENCE_S
    while not (found := condition()):
        assert time.monotonic() < deadline, what()
        time.sleep(0.05)
    return found


def free_port():
    with socket.create_server((HOST, 0)) as reserved:
        return reserved.getsockname()[1]


def dcmtk(name):
    """pynetdicom installs scripts of the same names, so the program is looked for beside one that only dcmtk has."""
    if (found := shutil.which("dcmdump")) is None:
        pytest.skip("dcmtk is not installed")
    return str(Path(found).with_name(name))


def call(program, port, *words, caller="SCANNER", called="TRACERMAP", options=()):
    command = [dcmtk(program), "-v", "-aet", caller, "-aec", called, *options, HOST, port, *words]
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    return subprocess.run(list(map(str, command)), **streams, text=True, errors="replace", timeout=PATIENCE_S)


class Orthanc:
    def __init__(self, folder, port):
        self.storage, self.port, self.address = folder / "storage", port, f"ORTHANC@{HOST}:{port}"

    def objects(self):
        return [pydicom.dcmread(file) for file in self.storage.rglob("*") if file.is_file()]


@contextmanager
def orthanc(folder, port=None):
    program = shutil.which("Orthanc", path=f"{os.environ['PATH']}:/usr/sbin")
    if not (program and shutil.which("cc")):
        pytest.skip("Orthanc or a C compiler is not installed")
    folder.mkdir()
    subprocess.run(
        ["cc", "-shared", "-fPIC", "-o", folder / "loopback.so", Path(__file__).with_name("loopback.c")], check=True
    )
    pacs = Orthanc(folder, port or free_port())
    settings = {
        "StorageDirectory": str(pacs.storage),
        "IndexDirectory": str(folder / "index"),
        "SyncStorageArea": False,
    }
    settings |= {"DicomPort": pacs.port, "DicomAet": "ORTHANC", "HttpServerEnabled": False}
    (folder / "orthanc.json").write_text(json.dumps(settings))
    environment, log = os.environ | {"LD_PRELOAD": str(folder / "loopback.so")}, folder / "log"
    with (
        log.open("w") as stream,
        subprocess.Popen([program, folder / "orthanc.json"], env=environment, stderr=stream) as run,
    ):
        try:
            until(lambda: "Orthanc has started" in log.read_text() or run.poll() is not None)
            assert run.poll() is None, log.read_text()
            yield pacs
        finally:
            run.kill()


@contextmanager
def scripted_pacs(answer=lambda event: 0, *, port=0, without=(), callers=(), tls=None):
    """`answer` gives each object's status. The server's `objects` are those that it took."""
    entity, objects = AE("PACS"), []
    entity.supported_contexts = [each for each in AllStoragePresentationContexts if each.abstract_syntax not in without]
    entity.require_calling_aet = list(callers)

    def store(event):
        if (status := answer(event)) in (0, 0xB000):
            objects.append(event.dataset)
        return status

    server = entity.start_server((HOST, port), block=False, evt_handlers=[(evt.EVT_C_STORE, store)], ssl_context=tls)
    server.objects, server.address = objects, f"PACS@{HOST}:{server.server_address[1]}"
    try:
        yield server
    finally:
        entity.shutdown()


def certificate(folder, name):
    """Self-signed, so that it is its own authority. The certificate and its key."""
    files = folder / f"{name}.pem", folder / f"{name}.key"
    words = f"req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN={name} -addext"
    command = ["openssl", *words.split(), f"subjectAltName=IP:{HOST}", "-out", files[0], "-keyout", files[1]]
    subprocess.run(command, check=True, capture_output=True)
    return files


def errors_in(file):
    """By dicom3tools' validator."""
    if not shutil.which("dciodvfy"):
        pytest.skip("dicom3tools is not installed")
    findings = subprocess.run(["dciodvfy", file], capture_output=True, text=True, errors="replace").stderr
    assert findings
    return [line for line in findings.splitlines() if "Error" in line]
