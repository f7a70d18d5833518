"""What the node takes and refuses. No job runs here, since nothing ever settles."""

import shutil
import socket
import stat
import subprocess

import pydicom
import pytest
from pydicom import uid
from pynetdicom import AE

from test_images import exports as scanners
from tests import exports
from tests.node import peers, running

PET = uid.PositronEmissionTomographyImageStorage


@pytest.fixture(scope="module")
def node(tmp_path_factory):
    limits = ("--max-object-size", "200kB", "--max-associations", 3)
    with running.node(tmp_path_factory.mktemp("receiver"), *limits, settle="1d") as node:
        yield node


def associate(node):
    entity = AE("SCANNER")
    entity.add_requested_context(PET, uid.ExplicitVRLittleEndian)
    entity.acse_timeout = entity.dimse_timeout = entity.network_timeout = peers.PATIENCE_S
    return entity.associate(peers.HOST, node.port, ae_title="TRACERMAP")


def statuses(node, *datasets):
    association = peers.until(lambda: (each := associate(node)).is_established and each)
    try:
        return [association.send_c_store(dataset).Status for dataset in datasets]
    finally:
        association.release()


def test_only_an_allowed_caller_is_answered(node, tmp_path):
    assert peers.call("echoscu", node.port).returncode == 0
    before, folder = node.received(), exports.save(tmp_path, exports.spect(1))
    refused = peers.call("storescu", node.port, folder, caller="STRANGER", options=["+sd"])
    assert "Calling AE Title Not Recognized" in refused.stdout and node.received() == before
    assert "Called AE Title Not Recognized" in peers.call("echoscu", node.port, called="PACS").stdout
    node.until(lambda: "Rejected 'STRANGER'" in node.log)


def test_what_is_acknowledged_is_on_disk_as_it_was_sent_and_private(node):
    before, sent = {*node.received()}, exports.spect(2)
    node.send(sent)
    files = {*node.received()} - before
    assert {(each := pydicom.dcmread(file)).SOPInstanceUID: each for file in files} == {
        d.SOPInstanceUID: d for d in sent
    }
    assert subprocess.run([peers.dcmtk("dcmdump"), *files], capture_output=True, check=True).stderr == b""
    private = [node.out / ".key", node.out / ".work", *node.out.glob("*/received"), *node.out.glob("*/received/**/*")]
    assert not any(path.stat().st_mode & (stat.S_IRWXG | stat.S_IRWXO) for path in private)


def test_a_copy_changes_nothing_in_any_encoding_and_a_correction_loses_nothing(node, tmp_path):
    sent = exports.spect(3)
    node.send(sent)
    before = {file: file.stat().st_mtime_ns for file in node.received()}
    for dataset in (routed := scanners.changed(sent)):
        dataset.private_block(0x0009, "A ROUTER", create=True).add_new(1, "LO", "seen")
    node.send(sent)
    node.send(routed, options=["-xi"])
    subprocess.run(
        [peers.dcmtk("dcmcjpeg"), exports.save(tmp_path, sent[:1]) / "IM0000", tmp_path / "jpeg"], check=True
    )
    node.store(tmp_path / "jpeg", options=["-xs"])
    assert {file: file.stat().st_mtime_ns for file in node.received()} == before
    node.send(scanners.changed(sent[:1], RadionuclideTotalDose=7e9))

    def activities(files):
        return {pydicom.dcmread(file).RadiopharmaceuticalInformationSequence[0].RadionuclideTotalDose for file in files}

    assert node.received() == [*before] and 7e9 in activities(before)
    assert activities(node.out.glob("*/received/*/replaced/*")) == {7.4e9}


@pytest.mark.filterwarnings("ignore")
def test_no_received_value_becomes_a_name_or_reaches_the_log(node):
    path, before = "../../../../../escaped", len(node.received())
    keywords = ("PatientID", "StudyInstanceUID", "SeriesInstanceUID", "SOPInstanceUID")
    assert statuses(node, *scanners.changed(exports.spect(4)[:1], **dict.fromkeys(keywords, path))) == [0]
    assert len(node.received()) == before + 1 and not [*node.out.parent.parent.rglob("*escaped*")]
    assert "escaped" not in node.log


def test_an_object_that_cannot_be_kept_gets_its_status_and_the_next_one_is_taken(node):
    large, nameless, good = exports.spect(5)[:3]
    large.PixelData = bytes(3_000_000)
    del nameless.StudyInstanceUID
    before = len(node.received())
    assert statuses(node, large, nameless, good) == [0xA700, 0xA900, 0] and len(node.received()) == before + 1


def test_a_patients_folder_may_be_deleted_while_the_node_runs(node):
    before, scan = {*node.out.iterdir()}, exports.spect(4, PatientID="to be forgotten")
    for _ in range(2):
        node.send(scan)
        (folder,) = {*node.out.glob("patient-*")} - before
        assert len([*folder.rglob("*.dcm")]) == len(scan) and '"is_new": true' in (folder / "state.json").read_text()
        shutil.rmtree(folder)


def test_one_association_too_many_is_told_to_try_later(node):
    held = [peers.until(lambda: (each := associate(node)).is_established and each) for _ in range(3)]
    try:
        refused = peers.call("echoscu", node.port).stdout
    finally:
        for association in held:
            association.release()
    assert "Rejected Transient" in refused and "Local Limit Exceeded" in refused
    peers.until(lambda: peers.call("echoscu", node.port).returncode == 0)


def test_a_pdu_of_absurd_length_ends_only_its_own_connection(node):
    with socket.create_connection((peers.HOST, node.port), peers.PATIENCE_S) as connection:
        connection.sendall(b"\x01\x00\xff\xff\xff\xf0")
        assert connection.recv(1) == b""
    peers.until(lambda: peers.call("echoscu", node.port).returncode == 0)


def test_a_full_disk_is_out_of_resources(tmp_path):
    with running.node(tmp_path, "--min-free-disk", "1000000TB") as node:
        assert statuses(node, exports.spect(4)[0]) == [0xA700] and not node.received()


def test_over_tls_only_a_caller_with_a_trusted_certificate_is_answered(tmp_path):
    ours, scanner, stranger = (peers.certificate(tmp_path, name) for name in ("node", "scanner", "stranger"))
    words = ("--tls-cert", ours[0], "--tls-key", ours[1], "--tls-ca", scanner[0])
    with running.node(tmp_path, *words, settle="1d") as node, socket.create_connection((peers.HOST, node.port)):
        for options in ([], ["+tla", "+cf", ours[0]], ["+tls", *stranger[::-1], "+cf", ours[0]]):
            assert "Response (Success)" not in peers.call("echoscu", node.port, options=options).stdout
        node.send(exports.spect(4), options=["+tls", *scanner[::-1], "+cf", ours[0]])
        assert len(node.received()) == 6


def test_a_node_that_cannot_work_does_not_start(node, tmp_path, cli):
    def refusal(*words, out=tmp_path / "out"):
        return cli.refusal("serve", "-o", out, *words)

    anywhere = ("--allow", "A", "--port", 0)
    assert "--allow" in refusal("--port", 0)
    assert "cannot listen there" in refusal("--allow", "A", "--port", node.port)
    assert "another node is running" in refusal(*anywhere, out=node.out)
    assert "without --tls-ca" in refusal(*anywhere, "--tls-cert", "node.pem")
    (tmp_path / "index.html").touch()
    assert "holds something else" in refusal(*anywhere, out=tmp_path)
