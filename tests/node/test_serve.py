"""From the scanner to the PACS, and every way of being cut short in between."""

import os
import random
import shutil
import signal
import subprocess
import threading
from contextlib import suppress
from pathlib import Path

import pydicom
import pytest

import tracermap
from test_images import exports as scanners
from tests import exports, studies
from tests.node import peers, running
from tracermap.pipelines.demo import exports as demo
from tracermap.pipelines.demo import phantoms


def only(objects, modality):
    (found,) = (each for each in objects if each.Modality == modality)
    return found


def assert_same_dose(sent, out):
    own = pydicom.dcmread(out / "dicom/rtdose.dcm")
    assert own.pixel_array.any()
    for keyword in ("PixelData", "DoseGridScaling", "ImagePositionPatient", "StudyInstanceUID", "FrameOfReferenceUID"):
        assert sent[keyword] == own[keyword]


def test_the_demos_scans_in_any_order_become_the_command_lines_dose_in_orthanc(torso_files, tmp_path, cli):
    files = sorted(torso_files.glob("scan*/*.dcm"))
    random.Random(0).shuffle(files)
    # A second node does the work, so that the test need not send faster than the first one settles.
    with running.node(tmp_path, settle="1d") as node:
        for part in range(3):
            node.store(*files[part::3])
    with peers.orthanc(tmp_path / "pacs") as pacs, running.node(tmp_path, "--send", pacs.address, config="") as node:
        node.reaches(*["sent"] * 4)
        objects = pacs.objects()
    cli("tia", *sorted(torso_files.glob("scan*")), "--no-report", "-o", tmp_path / "tia")
    cli("dose", tmp_path / "tia", "--dicom-out", "--no-report", "-o", tmp_path / "dose")
    assert_same_dose(only(objects, "RTDOSE"), tmp_path / "dose")
    assert len(objects) == len([*node.latest("dose").parent.rglob("*.dcm")])


def test_dynamic_pet_gets_the_options_of_its_tracer(tmp_path, cli):
    head = phantoms.head((20, 24, 14))
    demo.save_dicom(tmp_path / "pet", head, range(len(head.seconds)), "C-11", 500, corrected=True)
    blood = studies.save_columns(tmp_path / "blood.tsv", phantoms.blood_table())
    config = '[pet]\nmotion = "off"\n[pet.tracer.C-11]\nblood = "blood.tsv"\nmethod = "logan"\n'
    with (
        peers.orthanc(tmp_path / "pacs") as pacs,
        running.node(tmp_path, "--send", pacs.address, config=config) as node,
    ):
        node.send(exports.visit(scanners.classic(), "no rule fits"))
        node.store(tmp_path / "pet")
        node.reaches("sent", "refused", text="--blood")
        sent = [each for each in pacs.objects() if "FloatPixelData" in each]
    cli(
        "pet",
        tmp_path / "pet",
        "--blood",
        blood,
        "--method",
        "logan",
        "--motion",
        "off",
        "--dicom-out",
        "-o",
        tmp_path / "own",
    )
    own = [pydicom.dcmread(file) for file in (tmp_path / "own/dicom").glob("*_parametric_map.dcm")]
    assert own and {each.FloatPixelData for each in sent} == {each.FloatPixelData for each in own}


def test_the_real_xspect_export_with_its_contours(export, tmp_path, cli):
    for name in ("xspect-lu177-t1", "xspect-lu177-t2"):
        shutil.copytree(export(name), tmp_path / "export" / name)
    with running.node(tmp_path, settle="1d") as node:
        node.store(*(tmp_path / "export").rglob("*.dcm"))
    with peers.orthanc(tmp_path / "pacs") as pacs, running.node(tmp_path, "--send", pacs.address) as node:
        node.reaches("sent", text="Lu-177, 2 scans, contours")
        sent = only(pacs.objects(), "RTDOSE")
    tracermap.tia(tmp_path / "export", tmp_path / "tia", no_report=True, **exports.QUICK)
    cli("dose", tmp_path / "tia", "--method", "local", "--dicom-out", "--no-report", "-o", tmp_path / "dose")
    assert_same_dose(sent, tmp_path / "dose")
    result = tracermap.load(node.latest("tia"))
    assert [scan.activity_mbq for scan in result.image.scans] == pytest.approx([1328.8, 883.0], rel=1e-3)
    assert [row["region"] for row in result.table] == ["lesion1 liver R lobe", "lesion2 liver L lateral"]


def test_a_later_result_replaces_the_earlier_and_nothing_else_starts_a_job(tmp_path):
    first = exports.spect(4, SeriesDescription=scanners.NAME), exports.spect(24)
    with running.node(tmp_path, settle="1d") as node:
        node.send(*first, exports.spect(4, PatientID="another", name="bad")[::2])
    with peers.scripted_pacs() as pacs, running.node(tmp_path, "--send", pacs.address) as node:
        node.reaches("sent", "sent", "refused", text="of the 6 slices")
        earlier, count = node.latest("dose"), node.log.count("receiving")
        node.store(earlier / "dicom", earlier.with_name("tia") / "dicom")
        node.send(*first)
        assert node.log.count("receiving") == count and len([*node.out.glob("*/received/*/own-output/*")]) == len(
            pacs.objects
        )
        node.send(exports.contours(24, region="kidney of Quixote"))
        rows = node.reaches("sent", "sent", "refused", text="replaced by version 2")
    later = node.latest("dose")
    assert tracermap.load(later.with_name("tia")).table[0]["tiac_h"] == pytest.approx(exports.KIDNEY_TIAC_H, rel=0.01)
    assert "replaces version 1" in (later / "run.json").read_text() and all(
        (node.out / a).is_file() for r in rows for a in r.links
    )
    assert [each.SeriesDescription[:14] for each in pacs.objects if each.Modality == "RTDOSE"] == [
        "v1: Absorbed d",
        "v2 replaces v1",
    ]
    summary, old = (pydicom.dcmread(folder / "dicom/summary.dcm") for folder in (later, earlier))
    (predecessor,) = summary.PredecessorDocumentsSequence[0].ReferencedSeriesSequence[0].ReferencedSOPSequence
    assert predecessor.ReferencedSOPInstanceUID == old.SOPInstanceUID
    names = ("summary", "rtdose", "dose_0001", "dose_parametric_map")
    assert [error for name in names for error in peers.errors_in(later / f"dicom/{name}.dcm")] == []
    for path in (path for path in [*node.out.rglob("*"), *tmp_path.glob("log?")] if path.is_file()):
        if path.suffix == ".dcm":
            assert path.stat().st_mode & 0o077 == 0
        else:
            content = (str(path) + path.read_text("latin-1")).lower()
            assert not any(each in content for each in ("quixote", "mrn-73519", "19470929", "1.2.826")), path


def children(process):
    with suppress(FileNotFoundError, ProcessLookupError):  # a thread has just ended
        return [
            pid
            for each in Path(f"/proc/{process.pid}/task").iterdir()
            for pid in (each / "children").read_text().split()
        ]


def has_ended(pid):
    with suppress(FileNotFoundError, ProcessLookupError):
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] == "Z"
    return True


def test_nothing_is_lost_to_a_kill_in_a_transfer_a_job_or_a_send_nor_to_a_pacs_that_is_down(tmp_path):
    scans, port = exports.save(tmp_path / "scans", exports.spect(4), exports.spect(24)), peers.free_port()
    send = ("--send", f"PACS@{peers.HOST}:{port}")
    with running.node(tmp_path, *send, settle="1d") as node:
        # The sender repeats itself, so that the transfer is still going on however late the kill comes.
        words = [peers.dcmtk("storescu"), "-v", "-aet", "SCANNER", "-aec", "TRACERMAP", "--repeat", "1000", "+sd"]
        with subprocess.Popen(
            [*words, peers.HOST, str(node.port), scans], stderr=subprocess.STDOUT, stdout=subprocess.PIPE, text=True
        ) as sender:
            acknowledged, current = set(), None
            for line in sender.stdout:
                current = line.split()[-1] if "Sending file" in line else current
                if "Response (Success)" in line:
                    acknowledged.add(pydicom.dcmread(current).SOPInstanceUID)
                    if len(acknowledged) == 2:
                        node.kill()
    assert {pydicom.dcmread(file).SOPInstanceUID for file in node.received()} >= acknowledged and len(acknowledged) > 1

    with running.node(tmp_path, *send, settle="1d") as node:
        node.store(scans)
    with running.node(tmp_path, *send) as node:
        (job,) = node.until(lambda: "running tia" in node.log and children(node.process))
        node.kill()
        peers.until(lambda: has_ended(job))

    halfway, killed = threading.Event(), threading.Event()

    def answer(event):
        if len(pacs.objects) == 5 and not killed.is_set():
            halfway.set()
            killed.wait(peers.PATIENCE_S)
            return 0xA700
        return 0

    with running.node(tmp_path, *send) as node:
        node.reaches("sending", "sending", text="could not be reached")
        with peers.scripted_pacs(answer, port=port) as pacs:
            node.until(halfway.is_set)
            node.kill()
            killed.set()
    with peers.scripted_pacs(port=port) as pacs, running.node(tmp_path, *send) as node:
        rows = node.reaches("sent", "sent")
    assert len(rows[0].links) == 2 and "running" not in node.log and not [*(node.out / ".work").iterdir()]
    written = {pydicom.dcmread(file).SOPInstanceUID for file in node.out.glob("*/therapy-1/1/*/dicom/*")}
    assert {each.SOPInstanceUID for each in pacs.objects} == written and only(pacs.objects, "RTDOSE")


def test_a_job_that_overruns_is_ended_and_old_studies_are_removed(tmp_path):
    with running.node(tmp_path, "--max-job-time", "10ms") as node:
        node.send(exports.diagnostic_pet())
        node.reaches("failed", text="--max-job-time")
    with running.node(tmp_path, "--keep", "1s") as node:
        node.reaches("removed", text="static PET")
        assert not node.received()


def test_a_killed_job_is_run_again_and_a_pacs_that_hangs_does_not_keep_the_node_from_stopping(tmp_path):
    reached, released = threading.Event(), threading.Event()

    def hang(event):
        reached.set()
        released.wait(peers.PATIENCE_S)
        return 0xA700

    with running.node(tmp_path, settle="1d") as node:
        node.send(exports.spect(4), exports.spect(24))
    with peers.scripted_pacs(hang) as pacs:
        with running.node(tmp_path, "--send", pacs.address, "--jobs", 2) as node:
            (job,) = node.until(lambda: "running tia" in node.log and children(node.process))
            os.kill(int(job), signal.SIGKILL)
            node.until(reached.is_set)
            node.reaches("sending", "sending")
        released.set()
    assert "broke off" in node.log
