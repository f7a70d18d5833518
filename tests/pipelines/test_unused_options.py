"""No option of `pet` is silently ignored, or recorded as used when it was not."""

import json

import numpy as np
import pytest

import tracermap
from tests import studies
from tracermap.pipelines.demo import phantoms
from tracermap.pipelines.options.declaration import flag

SECONDS = studies.frame_seconds()
CURVES = studies.curve_table(phantoms.frame_curves(np.array([[0.3, 0.15, 0, 1], [0.3, 0.06, 0, 1]]), SECONDS), SECONDS)
BLOOD = phantoms.blood_table()


@pytest.mark.parametrize(
    "options",
    [
        {"blood_volume": 0.1},
        {"blood_volume": "auto"},
        {"plasma_ratio": 1.3},
        {"delay": "5s"},
        {"dispersion": "3s"},
        {"blood_units": "kBq/mL"},
        {"blood_decay_corrected_to": "none"},
        {"glucose": "5mmol/L", "lumped_constant": 0.65},
        {"free_fraction": 0.05},
    ],
)
def test_without_blood_its_options_are_refused(options):
    with pytest.raises(tracermap.InputError, match=f"{flag(next(iter(options)))}.*applies to blood"):
        tracermap.pet(CURVES, reference="r0", method="srtm", **options)


@pytest.mark.parametrize(
    "options", [{"method": "srtm", "delay": "0s", "blood_volume": 0}, {"delay": "auto", "blood_volume": "auto"}]
)
def test_defaults_are_accepted(options):
    result = tracermap.pet(CURVES, reference="r0", t_star="auto", k2_ref="auto", motion="auto", **options)
    assert not result.warnings and "delay" not in result.record.settings


@pytest.mark.parametrize(
    ("method", "name", "value"),
    [
        ("logan", "plasma_ratio", 1.3),
        ("logan", "dispersion", "3s"),
        ("logan", "k2_ref", "0.1/min"),
        ("logan", "motion", "on"),
        ("logan", "weight", "70kg"),
        ("1tcm", "t_star", "30min"),
        ("patlak", "reference", "r0"),
        ("srtm", "blood", BLOOD),
        ("srtm", "delay", "5s"),
    ],
)
def test_an_option_without_effect_is_warned_of_and_not_recorded(method, name, value):
    result = tracermap.pet(CURVES, **{"blood": BLOOD, "reference": "r0", "method": method, name: value})
    assert any(f"{flag(name)} " in warning for warning in result.warnings)
    assert name not in result.record.settings and name not in result.record.options


def test_a_ratio_that_was_needed_is_recorded():
    blood = {name: values for name, values in BLOOD.items() if not name.startswith("plasma")}
    result = tracermap.pet(CURVES, blood=blood, method="logan", plasma_ratio=1.25)
    assert not result.warnings and result.record.settings["plasma_ratio"]["origin"] == "given"


def test_a_cohort_gives_blood_options_to_the_runs_that_have_blood(tmp_path):
    for subject in ("sub-1", "sub-2"):
        raw, derived = tmp_path / "raw" / subject / "pet", tmp_path / "curves" / subject / "pet"
        raw.mkdir(parents=True)
        derived.mkdir(parents=True)
        (raw / f"{subject}_pet.json").write_text(json.dumps(studies.sidecar(SECONDS)))
        studies.save_columns(derived / f"{subject}_tacs.tsv", CURVES)
    studies.save_columns(tmp_path / "raw/sub-1/pet/sub-1_recording-manual_blood.tsv", BLOOD)
    options = {"derivatives": tmp_path / "curves", "reference": "r0", "method": "logan", "free_fraction": 0.1}
    assert not tracermap.bids(tmp_path / "raw", tmp_path / "out", **options).failed
    tables = [studies.read_rows(path)[0] for path in sorted(tmp_path.glob("out/sub-*/pet/*_kinpar.tsv"))]
    assert ["VTfP" in row for row in tables] == [True, False]
