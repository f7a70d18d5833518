"""No folder's or file's name, and no name or ID of a header, reaches an output other than DICOM."""

import gzip
import json
import os
import re
import shutil
import tomllib
from dataclasses import dataclass
from pathlib import Path

import nibabel
import numpy as np
import pytest

import tracermap
from test_images import exports as scanners
from tests import studies
from tracermap.imaging.redaction import name_from_file
from tracermap.imaging.series import Patient
from tracermap.pipelines.demo import phantoms
from tracermap.pipelines.interface.jobs import JOBS
from tracermap.pipelines.options.index import is_key, key_for, resolved
from tracermap.pipelines.results.concealing import Concealer
from tracermap.pipelines.results.record import Record

HOME = "Zorvath, Q. (ward 7)"
"""In no header, so that nothing could find it by matching."""
SECRETS = ("zorvath", "quixote", "alonso", "73519", "19470929")
QUICK = ("--method", "mono", "--register", "off")
RELEASED = Path(__file__).parents[1] / "released"


def leaks(folder, secrets=SECRETS):
    found = []
    for path in (path for path in folder.rglob("*") if path.is_file() and path.suffix != ".dcm"):
        data = path.read_bytes()
        data = data[:200] + gzip.decompress(data)[:1024] if path.suffix == ".gz" else data
        text = re.sub(r"[A-Za-z0-9+/=]{200,}|\b[0-9a-f]{8,}\b(?<!19470929)", "", data.decode("latin-1")).lower()
        found += [(path.name, secret) for secret in secrets if secret in text + path.name.lower()]
    return found


@pytest.fixture
def home(tmp_path, monkeypatch):
    """Two scans and their regions, by relative paths. A structure is named after the patient."""
    monkeypatch.chdir(tmp_path)
    for n in (1, 4):
        files = scanners.classic(scanners.VALUES[:1] / n, start=[n * 86400], decay="ADMIN", series=n)
        scanners.save(scanners.changed(files, RadionuclideHalfLife=574300), Path(HOME, f"Zorvath day {n}"))
    labels = np.ones(scanners.SHAPE, "u1").T
    labels[:4] = 2
    nibabel.save(nibabel.Nifti1Image(labels, scanners.AFFINE), Path(HOME, "Zorvath.nii.gz"))
    Path(HOME, "Zorvath.tsv").write_text("index\tname\n1\tliver\n2\tQuixoteLesion\n")
    return [f"{HOME}/Zorvath day 1", f"{HOME}/Zorvath day 4", "--regions", f"{HOME}/Zorvath.nii.gz:liver,2"]


def test_therapy_outputs_and_what_is_printed(home, cli, tmp_path):
    Path(HOME, "Zorvath.toml").write_text('no_report = false\nlabel = "P07"')
    printed = cli("tia", *home, *QUICK, "--config", f"{HOME}/Zorvath.toml", "-o", f"out/{HOME}")
    printed += cli("dose", f"out/{HOME}", "--method", "local", "--dicom-out", "-o", "out/dose")
    printed += cli("convert", home[0], "-o", f"out/{HOME}/image.nii.gz")
    printed += cli("tacs", home[0], *home[2:], "-o", f"out/{HOME}/tacs.tsv")
    printed += cli("inspect", HOME) + cli("inspect", f"{HOME}/Zorvath.nii.gz", "--json")
    assert not leaks(tmp_path / "out", (*SECRETS, tmp_path.name.lower()))
    assert not [secret for secret in SECRETS if secret in printed.lower()]
    assert [row["region"] for row in tracermap.load("out/dose").table] == ["liver", "[patient]Lesion"]
    assert Path("out/dose/dicom/rtdose.dcm").is_file()  # the index led it to the first scan


@pytest.mark.parametrize("regions", ["Zorvath.nii.gz", "masks", "masks:Wumbert_liver,Wumbert quixote"])
def test_pet_outputs_with_regions_that_are_named_after_the_patient(regions, home, cli, tmp_path):
    scanners.save(scanners.classic(), Path(HOME, "pet"))
    Path(HOME, "masks").mkdir()
    for number, name in enumerate(["Wumbert_liver", "Wumbert_ZorvathLesion_5520813", "Wumbert quixote"]):
        inside = np.zeros(scanners.SHAPE, "u1").T
        inside[2 * number : 2 * number + 2] = 1
        nibabel.save(nibabel.Nifti1Image(inside, scanners.AFFINE), Path(HOME, f"masks/{name}.nii.gz"))
    regions = f"{HOME}/{regions}"
    reference = "QuixoteLesion" if regions.endswith("gz") else "wumbert_liver"
    printed = cli("pet", f"{HOME}/pet", "--regions", regions, "--reference", reference, "--method", "suvr", "-o", "out")
    assert not leaks(tmp_path / "out", (*SECRETS, "wumbert", "5520813")) and "Wumbert" not in printed
    assert "liver" in [row["region"] for row in tracermap.load("out").table]
    cli("pet", "--config", "out/settings.toml", "--no-report", "-o", "again")
    assert Path("again/regions.tsv").read_bytes() == Path("out/regions.tsv").read_bytes()


@pytest.mark.parametrize(
    "names", [["kidney_left", "kidney_right"], ["vertebrae_L1", "vertebrae_L2"], ["aorta"], ["a", "Xy_2"]]
)
def test_the_usual_names_of_masks_stay(names):
    assert [name_from_file(name, names, Path("/studies/kidney/aorta/2024")) for name in names] == names


def test_settings_repeat_a_run_here_and_ask_for_the_paths_elsewhere(home, cli, tmp_path, monkeypatch):
    cli("tia", *home, *QUICK, "--no-report", "-o", "first")
    cli("tia", "--config", "first/settings.toml", "-o", "second")
    monkeypatch.setenv("TRACERMAP_INDEX", str(tmp_path / "another account"))
    message = cli.refusal("tia", "--config", "first/settings.toml", "-o", "third")
    assert message.count("--source FILE") == 2 and "--regions MASK:liver,2" in message
    assert "--regions" in cli.refusal("tia", *home[:2], "--config", "first/settings.toml", "-o", "third")
    Path(HOME).rename("moved")
    cli("tia", *(word.replace(HOME, "moved") for word in home), "--config", "first/settings.toml", "-o", "third")
    for name in ("regions.tsv", "result.json", "tiac.nii.gz"):
        assert len({Path(folder, name).read_bytes() for folder in ("first", "second", "third")}) == 1
    assert Path("first/settings.toml").read_text() == Path("second/settings.toml").read_text()


def test_cycles_of_two_patients_are_told_apart_without_their_names(home, cli, tmp_path, monkeypatch):
    for name in ("first", "second"):
        cli("tia", *home, *QUICK, "--no-report", "-o", name)
    for file in Path(HOME).rglob("IM*"):
        file.write_bytes(file.read_bytes().replace(b"MRN-73519", b"MRN-73520"))
    cli("tia", *home, *QUICK, "--no-report", "-o", "other")
    monkeypatch.setenv("TRACERMAP_INDEX", str(tmp_path / "another account"))
    cli("tia", *home[:2], *QUICK, "--no-report", "-o", "elsewhere")
    words = ["--method", "local", "--register", "off", "--no-report", "-o", "dose"]
    assert "other: its scans name another patient" in cli.refusal("dose", "first", "other", *words)
    cli("dose", "first", "second", "elsewhere", *words)


def test_data_in_memory_is_asked_for(cli, tmp_path):
    tracermap.tia({"time [h]": [4, 24], "kidney [FIA]": [0.02, 0.01]}, tmp_path / "a", nuclide="Lu-177", method="mono")
    assert "--source FILE" in cli.refusal("tia", "--config", tmp_path / "a/settings.toml", "-o", tmp_path / "b")


def test_a_home_that_cannot_be_written_stops_no_run(home, cli, tmp_path, monkeypatch):
    Path("a file").touch()
    monkeypatch.setenv("TRACERMAP_INDEX", str(tmp_path / "a file/index"))
    cli("tia", *home, *QUICK, "--no-report", "-o", "out")
    assert not leaks(tmp_path / "out")
    assert "--source" in cli.refusal("tia", "--config", "out/settings.toml", "-o", "again")


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX permissions")
def test_the_index_is_private_and_mends_itself(tmp_path, monkeypatch):
    monkeypatch.setenv("TRACERMAP_INDEX", str(index := tmp_path / "index"))
    key = key_for(path := "/data/M\udcfcller\n/scan")
    assert resolved(key) == path and not any(each.stat().st_mode & 0o077 for each in (index, *index.iterdir()))
    os.truncate(index / key.partition(":")[2], 5)
    assert resolved(key) == key and key_for(path) == key and resolved(key) == path
    monkeypatch.setenv("TRACERMAP_INDEX", str(tmp_path / "another"))
    assert key_for(path) != key  # so a guess at the path cannot be checked


@pytest.mark.parametrize("job", JOBS.values(), ids=JOBS)
def test_every_option_that_takes_a_file_is_recorded_as_a_key(job, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("Zorvath").touch()
    for name, option in job.own_options.items():
        if name in ("config", "out") or not (
            option.is_path or re.search("FILE|FOLDER|MASK|IMAGE|SCAN|OUT", option.placeholder)
        ):
            continue
        record = Record.of(job.parse({name: "Zorvath"}))
        record.warn(f"It lies in {tmp_path / 'Zorvath'}, of course.")
        shown = record.shareable()
        assert "Zorvath" not in repr(shown) + record.settings_text() and shown.warnings[0].endswith("], of course.")
        assert resolved(np.ravel(shown.settings[name]["value"]).tolist()) == [str(tmp_path / "Zorvath")]


def test_a_refusal_names_the_file_as_it_was_typed(home, cli):
    assert cli.refusal("tia", home[0], home[3].partition(":")[0], "-o", "out").startswith(f"tracermap: error: {HOME}/")


def test_paths_are_taken_out_of_any_text(tmp_path):
    @dataclass(frozen=True)
    class Nested:
        notes: dict

    scan, beside = tmp_path / HOME / "scan", tmp_path / HOME / "Zorvath, B.json"
    (scan / "Zorvath, day 1").mkdir(parents=True)
    beside.touch()
    conceal = Concealer({str(scan): "[scan]", str(scan.with_name("Zorvath.zip")): "[zip]"})
    for text, wanted in {
        f"{scan}: it is cut off.": "[scan]: it is cut off.",
        f"Unlike {scan / 'Zorvath, day 1'}, it is in Bq/mL.": "Unlike [scan], it is in Bq/mL.",
        f"{scan.with_name('Zorvath.zip') / 'Zorvath B' / 'IM1'}: it is cut off.": "[zip]: it is cut off.",
        f"It was read from {beside} and Zorvath.zip.": "It was read from [a file] and [zip].",
        "The first scan has k4 = 0 /min.": "The first scan has k4 = 0 /min.",
    }.items():
        assert conceal(Nested({text: [(text, 1.5)]})) == Nested({wanted: [(wanted, 1.5)]})
    assert conceal([scan]) == ["[scan]"]


@pytest.mark.parametrize(
    ("patient", "text", "wanted"),
    [
        (Patient("5520813", "Thistlewood^Barnaby"), "thistlewoodliver", "[patient]liver"),
        (Patient("5520813", "Thistlewood^Barnaby"), "MRN5520813_GTV", "MRN[patient]_GTV"),
        (Patient("0005520813"), "lesion 5520813", "lesion [patient]"),
        (Patient("AB-1234"), "ab1234 kidney, 12345", "[patient] kidney, 12345"),
        (Patient(name="Müller^Jörg"), "MUELLER joerg Muller", "[patient] [patient] [patient]"),
        (Patient(name="MUELLER^J"), "Müller", "[patient]"),
        (Patient(name="Doe^Ann"), "DoeLiver, annulus", "[patient]Liver, annulus"),
        (Patient(name="White^John"), "Left-Cerebral-White-Matter", "Left-Cerebral-White-Matter"),
        (Patient(name="White^John"), "John White liver", "[patient] [patient] liver"),
        (Patient(name="Li^Na"), "LiNa_liver", "[patient]_liver"),
        (Patient(name="山田^太郎"), "山田肝臓", "[patient]肝臓"),
        (Patient("01", "Kidney^Phantom"), "kidney phantom 01", "kidney phantom 01"),
        (Patient(birth_date="19470929"), "b. 29.09.1947", "b. [patient]"),
    ],
)
def test_a_headers_free_text(patient, text, wanted):
    assert patient.redact(text) == wanted


@pytest.mark.parametrize("name", ["pet", "tia", "dose"])
def test_an_old_folder_is_saved_again_without_its_paths(name, tmp_path):
    tracermap.load(RELEASED / name).save(tmp_path / "again")
    assert not leaks(tmp_path / "again", ["/data/"])
    old, new = (tomllib.loads((each / "settings.toml").read_text()) for each in (RELEASED / name, tmp_path / "again"))
    assert all(resolved(new[option]) == value for option, value in old.items() if option != "format")


def test_a_manifest_cohort_with_a_failure_and_a_move(home, cli, tmp_path, monkeypatch):
    rows = [f'A,"{Path(scan).name}"' for scan in home[:2]] + ["B,Zorvath day 1", "B,Zorvath day 9"]
    Path(HOME, "Zorvath.csv").write_text("\n".join(["participant_id,scan", *rows]))
    printed = cli("bids", f"{HOME}/Zorvath.csv", "out", *QUICK, status=2)
    printed += cli("bids", f"{HOME}/Zorvath.csv", "out", "group", status=2)
    assert "sub-B failed: [input 2 of --source]: there is no such file" in printed
    assert not leaks(tmp_path / "out") and "Zorvath" not in printed
    Path(HOME).rename("moved")
    monkeypatch.setenv("TRACERMAP_INDEX", str(tmp_path / "another account"))
    assert "0 done, 1 unchanged" in cli("bids", "moved/Zorvath.csv", "out", *QUICK, status=2)


def test_a_bids_cohort_knows_what_changed_without_the_index(cli, tmp_path, monkeypatch):
    seconds, raw = studies.frame_seconds(), tmp_path / HOME
    for who in ("sub-1", "sub-2"):
        (own := raw / who / "pet").mkdir(parents=True)
        (own / f"{who}_pet.json").write_text(json.dumps(studies.sidecar(seconds)))
        studies.save_columns(own / f"{who}_recording-manual_blood.tsv", phantoms.blood_table())
        curve = phantoms.frame_curves(np.array([[0.3, 0.1, 0, 1]]), seconds)[:, 0]
        columns = {"frame_start": seconds[:, 0], "frame_end": seconds[:, 1], "putamen": curve}
        studies.save_columns(own / f"{who}_seg-gtm_tacs.tsv", columns)
    cli("bids", raw, tmp_path / "out", "--method", "logan")
    sidecar = json.loads((tmp_path / "out/sub-1/pet/sub-1_seg-gtm_model-Logan_kinpar.json").read_text())
    assert "sub-1_recording-manual_blood.tsv" in sidecar["Sources"]
    assert all(is_key(each["key"]) for each in json.loads(next(tmp_path.rglob("*_run.json")).read_text())["inputs"])
    monkeypatch.setenv("TRACERMAP_INDEX", str(tmp_path / "another account"))
    raw = shutil.copytree(raw, tmp_path / "Zorvath copy", copy_function=shutil.copyfile)
    (raw / "sub-2/pet/sub-2_recording-manual_blood.tsv").write_text("nothing")
    printed = cli("bids", raw, tmp_path / "out", "group", status=2)
    assert "sub-2: an input has changed" in printed and "sub-1" not in printed
    printed += cli("bids", raw, tmp_path / "out", "--method", "logan", status=2)
    assert "1 unchanged, 1 failed" in printed and f"failed: {Path('sub-2/pet/sub-2_recording')}" in printed
    assert not leaks(tmp_path / "out") and "Zorvath" not in printed
