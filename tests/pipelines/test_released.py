"""What users stored with release 0.1.0 still opens whole."""

import shutil
from pathlib import Path

import nibabel
import numpy as np
import pytest

import tracermap
from tests import studies
from tests.studies import LN2
from tracermap.dosimetry.time_activity import ml_training
from tracermap.pipelines.demo import phantoms

RELEASED = Path(__file__).parents[1] / "released"
TIA = np.arange(1, 121).reshape(4, 5, 6) / 10
GRAY_PER_MBQ_H_PER_ML = 3.6e9 * 147.9e3 * 1.602176634e-19 / 1.04e-3


@pytest.mark.parametrize(
    ("name", "kind"), [("pet", tracermap.PetResult), ("tia", tracermap.TiaResult), ("dose", tracermap.DoseResult)]
)
def test_a_folder_opens_and_is_saved_again_with_nothing_lost(name, kind, tmp_path):
    folder = RELEASED / name
    result = tracermap.load(folder)
    assert type(result) is kind and result.summary().splitlines()[-1].startswith(result.table[-1]["region"])
    result.save(tmp_path / "again")
    for file in folder.glob("*.tsv"):
        assert (tmp_path / "again" / file.name).read_bytes() == file.read_bytes()
    again = tracermap.load(tmp_path / "again")
    assert again.warnings == result.warnings and len(again.maps) == len(list(folder.glob("*.nii.gz"))) > 0
    for map_name, image in again.maps.items():
        np.testing.assert_array_equal(image.get_fdata(), nibabel.load(folder / f"{map_name}.nii.gz").get_fdata())


def test_dose_from_its_tia_says_when_the_regions_are_gone():
    dose = tracermap.dose(RELEASED / "tia", method="local")
    assert dose.maps["dose"].get_fdata() == pytest.approx(TIA * GRAY_PER_MBQ_H_PER_ML, rel=1e-3)
    assert (dose.nuclide, dose.injected_mbq) == ("Lu-177", 7400) and "--regions" in dose.warnings[-1]


def test_dose_from_its_tia_takes_the_regions_where_they_still_are(tmp_path):
    nibabel.save(nibabel.Nifti1Image((TIA > 11).astype("u1"), np.diag([4, 4, 4, 1])), tmp_path / "regions.nii")
    record = shutil.copytree(RELEASED / "tia", tmp_path / "tia") / "run.json"
    record.write_text(record.read_text().replace("/data/study", tmp_path.as_posix()))
    (row,) = tracermap.dose(tmp_path / "tia", method="local").table
    assert row["mean_dose_gy"] == pytest.approx(11.55 * GRAY_PER_MBQ_H_PER_ML, rel=1e-3)


def test_its_settings_repeat_the_runs(cli, tmp_path):
    inputs = studies.save_head(phantoms.head((8, 8, 8), noise=0.5), tmp_path / "pet")
    for hours in (24, 96):
        scan = (1e6 * TIA * LN2 / 50 * 0.5 ** (hours / 50)).astype("f4")
        nibabel.save(nibabel.Nifti1Image(scan, np.diag([4, 4, 4, 1])), tmp_path / f"scan{hours}.nii")
    labels = np.pad(np.ones((2, 3, 4), "u1"), 1)
    nibabel.save(nibabel.Nifti1Image(labels, np.diag([4, 4, 4, 1])), tmp_path / "regions.nii")
    # Its one region is the automatic mask of that release.
    status = nibabel.load(RELEASED / "pet/status.nii.gz")
    nibabel.save(nibabel.Nifti1Image((status.get_fdata() != 1).astype("u1"), status.affine), tmp_path / "mask.nii")
    for job, column in (("pet", "dv"), ("tia", "tiac_h"), ("dose", "mean_dose_gy")):
        settings = (RELEASED / job / "settings.toml").read_text().replace("/data/study", inputs.parent.as_posix())
        (tmp_path / "settings.toml").write_text(settings)
        mask = ["--mask", tmp_path / "mask.nii"] if job == "pet" else []
        cli(job, "--config", tmp_path / "settings.toml", *mask, "-o", tmp_path / "out" / job)
        before, now = (studies.read_rows(root / job / "regions.tsv") for root in (RELEASED, tmp_path / "out"))
        digits = 5e-4 if job == "dose" else 1e-5  # that release kept four digits of the electrons' energy
        assert studies.column(now, column) == pytest.approx(studies.column(before, column), rel=digits)


@pytest.mark.parametrize(("option", "name"), [("prior", "prior.toml"), ("model", "narrow.model")])
def test_its_prior_and_model_files(option, name, monkeypatch, tmp_path):
    monkeypatch.setenv("TRACERMAP_CACHE", str(tmp_path))
    if option == "model":  # its own arrays must serve, without training
        monkeypatch.delattr(ml_training, "_train")
    table = {"time [h]": [24], "kidney [FIA]": [0.01]}
    (row,) = tracermap.tia(table, nuclide="Lu-177", **{option: RELEASED / name}).table
    assert row["tiac_h"] == pytest.approx(0.01 * 2 ** (24 / 30) * 30 / LN2, rel=0.01)
