"""Models from another package, which pip builds and installs apart from tracermap."""

import html
import json
import subprocess
import sys
from pathlib import Path

import nibabel
import numpy as np
import pytest

import tracermap
from tests import studies
from tracermap import kinetics
from tracermap.pipelines.demo import phantoms

SECONDS = studies.frame_seconds()
# Tissue that keeps all that it takes up holds K1 times the input's integral.
TRAPPING = phantoms.frame_curves(np.array([[0.02, 0, 0, 0], [0.05, 0, 0, 0]]), SECONDS)


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    target = tmp_path_factory.mktemp("site")
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-index", "--no-deps", "--no-build-isolation"]
    subprocess.run([*pip, "--target", target, Path(__file__).parents[2] / "examples/plugin"], check=True)
    return target


@pytest.fixture
def installed(site, monkeypatch):
    monkeypatch.syspath_prepend(site)


@pytest.fixture
def words(tmp_path):
    curves = studies.save_columns(tmp_path / "curves.tsv", studies.curve_table(TRAPPING, SECONDS))
    return ["pet", curves, "--blood", studies.save_columns(tmp_path / "blood.tsv", phantoms.blood_table())]


def test_it_is_unknown_until_it_is_installed(words, cli, tmp_path):
    assert "'fur' is not one of pooled" in cli.refusal(*words, "--method", "fur", "-o", tmp_path / "out")


def test_from_the_command_line_with_its_own_option_and_again_from_its_settings(installed, words, cli, tmp_path):
    cli("pet", "--window", "0.5h", *words[1:], "--method", "fur", "-o", tmp_path / "out")
    rows = studies.read_rows(tmp_path / "out/regions.tsv")
    assert studies.column(rows, "fur") == pytest.approx([0.02, 0.05], rel=0.01) and float(rows[0]["fur_sd"]) >= 0
    page = html.unescape((tmp_path / "out/report.html").read_text("utf-8"))
    assert "Fractional uptake rate" in page and "The window was 30min" in page
    cli("pet", "--config", tmp_path / "out/settings.toml", "-o", tmp_path / "again")
    assert json.loads((tmp_path / "again/run.json").read_text())["settings"]["window"]["value"] == "0.5h"


def test_its_option_is_in_the_help_and_checked_like_any_other(installed, words, cli, tmp_path):
    assert "--window" in cli("pet", "--help") and "Methods from plug-ins: fur\n" in cli("pet", "--help")
    assert "--half-life" in cli("tia", "--help") and "--window" not in cli("tia", "--help")
    out = ["-o", tmp_path / "out"]
    assert "has no unit" in cli.refusal(*words, "--method", "fur", "--window", "20", *out)
    assert "options of --method fur" in cli.refusal(*words, "--method", "logan", "--window", "20min", *out)
    assert "is not one of" in cli.refusal(*words, "--method", "known-half-life", *out)


def test_maps_in_python_and_a_result_that_loads_without_the_plug_in(site, monkeypatch, tmp_path):
    values = np.broadcast_to(TRAPPING.T[:, None, None], (2, 4, 4, len(SECONDS)))
    image = nibabel.Nifti1Image(values, np.eye(4), extra=studies.sidecar(SECONDS))
    with monkeypatch.context() as patch:
        patch.syspath_prepend(site)
        tracermap.pet(image, tmp_path / "out", blood=phantoms.blood_table(), method="fur", window="20min")
    assert tracermap.load(tmp_path / "out").maps["fur"].get_fdata()[:, 0, 0] == pytest.approx([0.02, 0.05], rel=0.01)
    assert "FUR (1/min)" in (tmp_path / "out/report.html").read_text("utf-8")


def test_on_arrays(installed):
    minutes = np.linspace(0, 1, 300) ** 3 * 90
    blood = kinetics.arterial_input(minutes, phantoms.plasma(minutes))
    found = kinetics.fit(TRAPPING, kinetics.Frames(*SECONDS.T / 60), blood, "fur", window=20)
    assert found.values["fur"] == pytest.approx([0.02, 0.05], rel=0.005)


def test_in_a_cohort(installed, words, cli, tmp_path):
    folder = tmp_path / "raw/sub-1/pet"
    folder.mkdir(parents=True)
    words[1].rename(folder / "sub-1_tacs.tsv")
    words[3].rename(folder / "sub-1_recording-manual_blood.tsv")
    cli("bids", tmp_path / "raw", tmp_path / "out", "--method", "fur", "--window", "20min")
    rows = studies.read_rows(tmp_path / "out/sub-1/pet/sub-1_model-FUR_kinpar.tsv")
    assert studies.column(rows, "fur") == pytest.approx([0.02, 0.05], rel=0.01)


def test_a_therapy_model(installed, tmp_path):
    scan = nibabel.Nifti1Image(np.full((5, 5, 5), 74e3, "f4"), np.diag([10, 10, 10, 1]))
    options = {"method": "known-half-life", "half_life": "2d", "times": "48h", **studies.SCANS}
    result = tracermap.tia(scan, tmp_path / "out", **options)
    assert result.maps["tiac"].get_fdata() == pytest.approx(2e-5 * 48 / studies.LN2, rel=1e-5)
    assert result.table[0]["initial"] == pytest.approx(125 * 2e-5, rel=1e-5)
    assert "Initial uptake" in (tmp_path / "out/report.html").read_text("utf-8")


def test_a_broken_plug_in_harms_only_itself(installed, words, cli, tmp_path, monkeypatch):
    (metadata := tmp_path / "broken-1.0.dist-info").mkdir()
    (metadata / "METADATA").write_text("Name: broken\nVersion: 1.0\n")
    (metadata / "entry_points.txt").write_text("[tracermap.models]\nbroken = absent:Model\nlogan = absent:Model\n")
    monkeypatch.syspath_prepend(tmp_path)
    assert "reinstall broken" in cli.refusal(*words, "--method", "broken", "-o", tmp_path / "out")
    assert "--window" in cli("pet", "--help")
    cli(*words, "--method", "logan", "-o", tmp_path / "out")
