"""A result is typed, is saved whole, and loads wherever its folder has moved."""

import json
import re
import shutil
from datetime import UTC, datetime

import numpy as np
import pytest

import tracermap
from tests import studies
from tracermap.dosimetry.time_activity.study import TherapyModel
from tracermap.kinetics.models.graphical import Logan
from tracermap.pipelines.demo import phantoms


@pytest.fixture(scope="module")
def moved(head, torso, tmp_path_factory):
    """Results of every kind, whose inputs are gone and whose folder has been renamed."""
    root = tmp_path_factory.mktemp("results")
    brain, body, out = studies.save_head(head, root / "in"), studies.save_torso(torso, root / "in/body"), root / "out"
    regions = {"regions": brain / "regions.nii.gz", "reference": "cerebellum"}
    tracermap.pet(brain / "pet.nii", out / "pet", blood=brain / "blood.tsv", motion="on", **regions)
    curves = studies.curve_table(
        phantoms.frame_curves(np.array(list(phantoms.BRAIN.values())), head.seconds), head.seconds
    )
    tracermap.pet(curves, out / "curves", reference="r4", method="ma1", k2_ref="none")
    tracermap.tia(sorted(body.glob("scan*")), out / "tia", regions=body / "regions.nii.gz", label="P07, cycle 2")
    tracermap.dose(out / "tia", out / "dose")
    probes = studies.probe_study(6, 3, 0)[0]
    tracermap.tia(probes | {"=1+1 [FIA]": probes["p0 [FIA]"] * np.nan}, out / "probes", nuclide="I-131")
    shutil.rmtree(root / "in")
    return out.rename(root / "moved")


@pytest.mark.parametrize("name", ["pet", "curves", "tia", "dose", "probes"])
def test_a_loaded_result_saves_the_same_folder_without_fitting_anything(moved, name, tmp_path, monkeypatch):
    for model in (Logan, TherapyModel):
        monkeypatch.delattr(model, "fit")
    tracermap.load(moved / name).save(tmp_path / "again")
    files = {file.name for file in (moved / name).iterdir()}
    assert files == {file.name for file in (tmp_path / "again").iterdir()}
    for file in files - {"run.json", "settings.toml", "report.html"}:
        assert (tmp_path / "again" / file).read_bytes() == (moved / name / file).read_bytes(), file
    first, second = (json.loads((folder / "run.json").read_text()) for folder in (moved / name, tmp_path / "again"))
    assert all(first[key] == second[key] for key in ("inputs", "settings", "results", "warnings", "methods"))
    # Tables keep eight digits, so a difference between nearly equal numbers may change in its last ones.
    pages = [(folder / "report.html").read_text("utf-8") for folder in (moved / name, tmp_path / "again")]
    assert len({re.sub(r"(?<=number>)[^<]*", "", page) for page in pages}) == 1


def test_the_label_and_the_time_of_the_run_are_kept_and_dose_takes_the_label_of_tia(moved):
    tia, dose, pet = (tracermap.load(moved / name).record for name in ("tia", "dose", "pet"))
    assert (tia.label, tia.options["label"], dose.label, pet.label) == (*["P07, cycle 2"] * 3, None)
    assert pet.started <= tia.started <= dose.started < datetime.now(UTC)
    assert tia.started.isoformat() == json.loads((moved / "tia/run.json").read_text())["started"]


def test_a_pet_result_holds_its_input_regions_and_fitted_curves(moved, head):
    result = tracermap.load(moved / "pet")
    assert isinstance(result, tracermap.PetResult) and [region.name for region in result.image.regions] == head.names
    minutes = np.array([1.0, 10, 60])
    assert result.input_function.curve(minutes) == pytest.approx(phantoms.plasma(minutes), rel=0.02)
    (fits,) = result.fits
    assert fits.measured[:, 0] == pytest.approx(head.image[head.labels == 1].mean(axis=0), rel=0.01)
    assert fits.predicted[10:] == pytest.approx(fits.measured[10:], rel=0.12)


def test_dose_finds_the_regions_and_nuclide_in_a_folder_that_has_moved(moved, torso):
    dose = tracermap.dose(moved / "tia", method="local")
    gray = [torso.truth[torso.labels == label].mean() * 7400 * 0.08202 for label in range(2, 6)]
    assert [row["region"] for row in dose.table] == torso.names and dose.nuclide == "Lu-177"
    assert studies.column(dose.table, "mean_dose_gy")[1:] == pytest.approx(gray, rel=0.06)


@pytest.mark.parametrize(
    ("name", "change", "cause"),
    [
        ("result.json", lambda text: text[: len(text) // 2], "damaged"),
        ("result.json", lambda text: text.replace('"deflated": "', '"deflated": "AAAA'), "damaged"),
        ("result.json", lambda text: text.replace('"format": 1', '"format": 99'), "Update tracermap"),
        ("run.json", lambda text: text.replace('"outputs"', '"other"'), "damaged"),
        ("regions.tsv", lambda text: text[:-40], "cut off"),
    ],
)
def test_a_damaged_folder_is_refused(moved, name, change, cause, cli, tmp_path):
    file = shutil.copytree(moved / "tia", tmp_path / "tia") / name
    file.write_text(change(file.read_text()))
    message = cli.refusal("dose", tmp_path / "tia", "-o", tmp_path / "out")
    assert cause in message and name in message
