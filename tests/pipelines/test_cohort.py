import json
import shutil
import zipfile

import nibabel
import numpy as np
import pytest

import tracermap
from tests import studies
from tracermap.pipelines.demo import phantoms

SECONDS = studies.frame_seconds()


@pytest.fixture
def tree(tmp_path):
    """Six participants with curves from preprocessing. The last has twice the DV of the others."""
    raw = tmp_path / "raw"
    raw.mkdir()
    (raw / "dataset_description.json").write_text("{}")
    (raw / "pet.json").write_text(json.dumps(studies.sidecar(SECONDS)))
    for number, k2 in enumerate([0.1, 0.102, 0.098, 0.105, 0.095, 0.05], start=1):
        own, prepared = (root / f"sub-{number}/pet" for root in (raw, tmp_path / "prep"))
        own.mkdir(parents=True)
        prepared.mkdir(parents=True)
        (own / f"sub-{number}_pet.json").write_text("{}")
        studies.save_columns(own / f"sub-{number}_recording-manual_blood.tsv", phantoms.blood_table())
        curve = phantoms.frame_curves(np.array([[0.3, k2, 0, 1]]), SECONDS)[:, 0]
        studies.save_columns(
            prepared / f"sub-{number}_seg-gtm_tacs.tsv",
            {"frame_start": SECONDS[:, 0], "frame_end": SECONDS[:, 1], "putamen": curve},
        )
    return ["bids", raw, tmp_path / "out", "--derivatives", tmp_path / "prep", "--method", "ma1", "--no-report"]


def test_participants_then_the_group_with_its_outlier(tree, cli, tmp_path):
    cli(*tree)
    (row,) = studies.read_rows(tmp_path / "out/sub-1/pet/sub-1_seg-gtm_model-MA1_kinpar.tsv")
    assert float(row["VT"]) == pytest.approx(3, rel=0.01) and "VT-se" in row
    for name in ("fits", "stability"):
        assert (
            studies.read_rows(tmp_path / f"out/sub-1/pet/sub-1_seg-gtm_model-MA1_{name}.tsv")[0]["region"] == "putamen"
        )
    assert json.loads((tmp_path / "out/dataset_description.json").read_text())["DatasetType"] == "derivative"
    cli(*tree[:3], "group")
    assert [row["outlier"] for row in studies.read_rows(tmp_path / "out/group.tsv")] == list("000001")
    assert "sub-6" in (tmp_path / "out/group.html").read_text("utf-8")


def test_a_bad_subject_stops_no_other_and_a_rerun_does_only_what_changed(tree, cli, tmp_path):
    blood = tmp_path / "raw/sub-2/pet/sub-2_recording-manual_blood.tsv"
    sound = blood.read_text()
    blood.write_text(sound.replace("kBq", "Bq"))
    printed = cli(*tree, status=2)
    assert "5 done, 0 unchanged, 1 failed" in printed and "sub-2 failed" in printed and "--blood-units" in printed
    blood.write_text(sound)
    assert "1 done, 5 unchanged" in cli(*tree)
    (tmp_path / "raw/sub-3/pet/sub-3_pet.json").write_text('{"TracerRadionuclide": "F18"}')
    assert "sub-3 has no current result" in cli(*tree[:3], "group", status=2)
    assert "1 done, 5 unchanged" in cli(*tree)
    with zipfile.ZipFile(next((tmp_path / "out/superseded").iterdir())) as kept:
        assert "sub-3/pet/sub-3_seg-gtm_model-MA1_kinpar.tsv" in kept.namelist()


def test_participant_labels_and_places_that_are_refused(tree, cli, tmp_path):
    assert "2 done" in cli(*tree, "--participant-label", "1", "sub-4")
    assert "sub-9" in cli.refusal(*tree, "--participant-label", "9")
    assert "another data set" in cli.refusal("bids", tmp_path / "raw", tmp_path / "raw")


def test_a_preprocessed_image_with_its_segmentation(tree, head, head_files, cli, tmp_path):
    prepared = tmp_path / "prep/sub-1"
    (prepared / "anat").mkdir()
    for space in ("T1w", "MNI152"):
        shutil.copy(head_files / "pet.nii", prepared / f"pet/sub-1_space-{space}_desc-preproc_pet.nii")
    shutil.copy(head_files / "regions.nii.gz", prepared / "anat/sub-1_seg-gtm_dseg.nii.gz")
    shutil.copy(head_files / "regions.tsv", prepared / "anat/sub-1_seg-gtm_dseg.tsv")
    cli(*tree[:5], "--participant-label", "1", "--reference", "cerebellum")
    found = nibabel.load(tmp_path / "out/sub-1/pet/sub-1_space-T1w_model-PooledGuo_meas-VT_mimap.nii.gz").get_fdata()
    assert np.median((found / head.truth)[head.labels == 1]) == pytest.approx(1, abs=0.04)
    sidecar = json.loads((tmp_path / "out/sub-1/pet/sub-1_space-T1w_model-PooledGuo_meas-DVR_mimap.json").read_text())
    assert (sidecar["ReferenceRegion"], sidecar["BloodType"]) == ("cerebellum", "arterial")


def test_a_therapy_manifest(torso, cli, tmp_path):
    lines = ["Participant;Scan;Time (h);Activity (GBq)"]
    for scan, image in enumerate(studies.scans(torso)["source"]):
        nibabel.save(image, tmp_path / f"{scan}.nii")
        lines += [
            f"{who};{scan}.nii;{torso.seconds[scan, 0] / 3600:g};{dose}"
            for who, dose in (("../A", "7,4"), ("B", "3,7"))
        ]
    (tmp_path / "cohort.csv").write_text("\n".join([*lines, "C;absent.nii;4;7,4"]))
    words = ["bids", tmp_path / "cohort.csv", tmp_path / "out"]
    options = ["--nuclide", "Lu-177", "--units", "Bq/mL", "--decay-corrected-to", "scan", "--no-report"]
    assert "2 done, 0 unchanged, 1 failed" in cli(*words, *options, status=2)
    cli(*words, "group", "--participant-label", "A", "B")
    total = torso.truth.sum() * 0.48**3
    assert studies.column(studies.read_rows(tmp_path / "out/group.tsv"), "tiac_h") == pytest.approx(
        [total, 2 * total], rel=0.1
    )
    doses = [tracermap.load(tmp_path / "out/dose" / who).table[0]["mean_dose_gy"] for who in ("sub-A", "sub-B")]
    assert studies.column(studies.read_rows(tmp_path / "out/group.tsv"), "mean_dose_gy") == pytest.approx(doses)
    assert [tracermap.load(tmp_path / "out" / name).record.label for name in ("sub-A", "dose/sub-A")] == ["sub-A"] * 2
    assert "0 done, 2 unchanged" in cli(*words, *options, status=2)


def test_the_public_mc1_cohort(data, tmp_path):
    for file in data.glob("mc1/sub-*/*"):
        folder = (tmp_path / ("prep" if "tacs" in file.name else "raw")).joinpath(*file.parent.name.split("_"), "pet")
        folder.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(file, folder / file.name)
    cohort = tracermap.bids(
        tmp_path / "raw", tmp_path / "out", derivatives=tmp_path / "prep", method="ma1", no_report=True
    )
    assert cohort.failed == ["sub-01_ses-blocked"] and len(cohort.outcomes) == 28
    assert len({row["run"] for row in tracermap.bids(tmp_path / "raw", tmp_path / "out", "group").table}) == 27
