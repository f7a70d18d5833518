"""`--send`."""

import ssl
import subprocess

import pydicom
import pytest
from pydicom import uid

import tracermap
from tests import exports
from tests.node import peers

FLAGS = ("--method", "local", "--no-report")


@pytest.fixture(scope="module")
def tia(tmp_path_factory):
    root = tmp_path_factory.mktemp("send")
    drawn = exports.contours(4, region="Niere\tlinks ü")
    drawn[0].SpecificCharacterSet = "ISO_IR 100"
    export = exports.save(root / "export", exports.spect(4), exports.spect(24), drawn)
    tracermap.tia(export, root / "tia", no_report=True, **exports.QUICK)
    return root / "tia"


def uids(objects):
    return {each.SOPInstanceUID for each in objects}


def written(out):
    return [pydicom.dcmread(file) for file in out.rglob("*.dcm")]


def test_orthanc_gets_every_map_and_a_summary_that_others_can_read(tia, tmp_path, cli):
    with peers.orthanc(tmp_path / "pacs") as pacs:
        printed = cli("dose", tia, *FLAGS, "--send", pacs.address, "--label", "case 7", "-o", tmp_path / "out")
        objects = pacs.objects()
    assert uids(objects) == uids(written(tmp_path / "out")) and f"Stored {len(objects)} objects" in printed
    assert sorted({each.Modality for each in objects} & {"RTDOSE", "SR"}) == ["RTDOSE", "SR"]
    assert {each.StudyInstanceUID for each in objects} == {exports.spect(4)[0].StudyInstanceUID}
    summary = tmp_path / "out/dicom/summary.dcm"
    assert peers.errors_in(summary) == []
    text = subprocess.run([peers.dcmtk("dsr2html"), summary], capture_output=True, text=True, check=True).stdout
    dose = tracermap.load(tmp_path / "out").table[0]["mean_dose_gy"]
    assert "case 7" in text and "Niere links ü" in text and f"{dose:.4g}"[:3] in text
    assert "ORTHANC" not in (tmp_path / "out/settings.toml").read_text()


def broken(event):
    event.assoc.abort()
    return 0xA700


@pytest.mark.parametrize(
    ("pacs", "cause"),
    [
        ({"answer": lambda event: 0xA700}, "status A700"),
        ({"answer": broken}, "broke off"),
        ({"callers": ["SOMEONE"]}, "rejected the association from TRACERMAP"),
        ({"without": [uid.RTDoseStorage]}, "does not take RT Dose"),
    ],
)
def test_a_refused_or_broken_transfer_is_an_error_and_the_result_stays(pacs, cause, tia, tmp_path, cli):
    with peers.scripted_pacs(**pacs) as server:
        message = cli("dose", tia, *FLAGS, "--send", server.address, "-o", tmp_path / "out", status=2)
    assert cause in message and message.count("\n") == 1 and tracermap.load(tmp_path / "out").table
    assert len(server.objects) == (len(written(tmp_path / "out")) - 1 if "without" in pacs else 0)


def test_a_pacs_that_is_down(tia, tmp_path):
    with pytest.raises(tracermap.InputError, match="could not be reached"):
        tracermap.dose(tia, tmp_path / "out", method="local", send=f"PACS@{peers.HOST}:{peers.free_port()}")
    assert (tmp_path / "out/dicom/rtdose.dcm").is_file()


def test_a_warning_status_is_a_success_and_our_title_can_be_chosen(tia, tmp_path, cli):
    with peers.scripted_pacs(lambda event: 0xB000, callers=["PHYSICS"]) as server:
        cli("dose", tia, *FLAGS, "--send", server.address, "--ae-title", "PHYSICS", "-o", tmp_path / "out")
    assert server.objects[-1].Modality == "SR"


def test_over_tls_each_side_checks_the_other(tia, tmp_path, cli):
    (ours, our_key), (theirs, their_key) = (peers.certificate(tmp_path, name) for name in ("node", "pacs"))
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=ours)
    context.verify_mode = ssl.CERT_REQUIRED
    context.load_cert_chain(theirs, their_key)
    with peers.scripted_pacs(tls=context) as server:
        words = ("dose", tia, *FLAGS, "--send", server.address, "--send-cert", ours, "--send-key", our_key)
        assert "certificate" in cli(*words, "--send-ca", ours, "-o", tmp_path / "a", status=2) and not server.objects
        cli(*words, "--send-ca", theirs, "-o", tmp_path / "b")
        assert "not a certificate" in cli.refusal(*words, "--send-ca", our_key, "-o", tmp_path / "c")
    assert uids(server.objects) == uids(written(tmp_path / "b"))


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["--send", "127.0.0.1:104"], "not AE_TITLE@HOST:PORT"),
        (["--send", "PACS@127.0.0.1:70000"], "not AE_TITLE@HOST:PORT"),
        (["--send", "A_TITLE_THAT_IS_TOO_LONG@127.0.0.1:104"], "not an AE title"),
        (["--ae-title", "PHYSICS"], "no use without --send"),
        (["--send-ca", "ca.pem"], "no use without --send"),
    ],
)
def test_options_that_cannot_work_stop_the_job_before_it_starts(words, cause, tia, tmp_path, cli):
    assert cause in cli.refusal("dose", tia, *words, "-o", tmp_path / "out")


def test_a_cohort_sends_again_what_a_pacs_that_was_down_did_not_get(tia, tmp_path, cli):
    (tmp_path / "cohort.tsv").write_text(f"participant_id\tscan\tmethod\n01\t{tia.with_name('export')}\tlocal\n")
    port, quick = peers.free_port(), ("--register", "off", "--no-report")
    words = ("bids", tmp_path / "cohort.tsv", tmp_path / "out", *quick, "--send", f"PACS@{peers.HOST}:{port}")
    assert "could not be reached" in cli(*words, status=2)
    with peers.scripted_pacs(port=port) as server:
        cli(*words)
    assert uids(server.objects) == uids(written(tmp_path / "out")) and "RTDOSE" in {o.Modality for o in server.objects}
