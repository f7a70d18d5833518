"""`--overwrite` replaces only what tracermap wrote, and a result outlives its folder and its inputs."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import tracermap
from test_images import exports as scanners

TABLE = {"time [h]": [4, 24], "kidney [FIA]": [0.02, 0.01]}
FIT = {"nuclide": "Lu-177", "method": "mono", "no_report": True}
RELEASED = Path(__file__).parents[1] / "released"


@pytest.fixture
def image(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    scanners.nifti(tmp_path / "pet.nii")
    return "pet.nii"


@pytest.mark.parametrize("own", ["study.json", "study.nii.gz"])
@pytest.mark.parametrize("after_a_run", [False, True])
def test_a_users_file_of_the_same_name_is_refused(own, after_a_run, image, cli):
    if after_a_run:
        cli("convert", image, "-o", "study.nii.gz")
    Path(own).write_text(text := '{"ethics approval": "2023-17"}')
    assert f"{own}: it is in the way" in cli.refusal("convert", image, "-o", "study.nii.gz", "--overwrite")
    assert Path(own).read_text() == text


def test_our_own_pair_is_replaced_and_an_edited_sidecar_is_kept(image, cli):
    cli("convert", image, "-o", "study.nii")
    assert "edited" not in cli("convert", image, "-o", "study.nii", "--overwrite")
    edited = json.dumps(json.loads(Path("study.json").read_text()) | {"InstitutionName": "Here"})
    Path("study.json").write_text(edited)
    assert ".edited1" in cli("convert", image, "-o", "study.nii", "--overwrite")
    assert Path("study.json.edited1").read_text() == edited != Path("study.json").read_text()


def test_the_sidecar_of_another_output_is_refused(image, cli):
    cli("convert", image, "-o", "study.nii")
    assert "study.json" in cli.refusal("convert", image, "-o", "study.nii.gz", "--overwrite")


def test_train_replaces_only_a_model(cli, tmp_path):
    words = ["train", "--nuclide", "Lu-177", "--times", "24h", "--prior", RELEASED / "prior.toml", "-o", tmp_path / "m"]
    (tmp_path / "m").write_text("mine")
    assert "in the way" in cli.refusal(*words, "--overwrite") and (tmp_path / "m").read_text() == "mine"
    shutil.copyfile(RELEASED / "narrow.model", tmp_path / "m")
    assert "--overwrite" in cli.refusal(*words)


def test_an_edited_table_is_kept_through_any_number_of_runs(tmp_path):
    tracermap.tia(TABLE, tmp_path / "out", **FIT)
    for number in (1, 2):
        (tmp_path / "out/regions.tsv").write_text(f"notes {number}")
        assert (
            "regions.tsv had been edited" in tracermap.tia(TABLE, tmp_path / "out", overwrite=True, **FIT).warnings[-1]
        )
    tracermap.tia(TABLE, tmp_path / "out", overwrite=True, **FIT)
    assert [path.read_text() for path in sorted(tmp_path.glob("out/*.edited*"))] == ["notes 1", "notes 2"]
    assert tracermap.load(tmp_path / "out").table[0]["region"] == "kidney"


def test_a_loaded_result_does_not_change_with_its_folder(tmp_path):
    folder = shutil.copytree(RELEASED / "tia", tmp_path / "tia")
    loaded = tracermap.load(folder)
    shutil.copyfile(folder / "status.nii.gz", folder / "tia.nii.gz")
    (folder / "tiac.nii.gz").unlink()
    assert loaded.maps["tia"].get_fdata() == pytest.approx(np.arange(1, 121).reshape(4, 5, 6) / 10, rel=1e-3)
    shutil.rmtree(folder)
    loaded.save(folder)
    assert tracermap.load(folder).maps.keys() == loaded.maps.keys()


def test_a_result_is_saved_after_its_input_has_gone(tmp_path):
    (table := tmp_path / "curve.csv").write_text("time [h],kidney [FIA]\n4,0.02\n24,0.01")
    result = tracermap.tia(table, **FIT)
    table.unlink()
    result.save(tmp_path / "out")
    assert json.loads((tmp_path / "out/run.json").read_text())["inputs"][0]["sha256"] is None
