import json

import numpy as np
import pytest
from scipy.signal import lfilter

import tracermap
from tests import studies
from tracermap.kinetics.inputs.parent_fraction import fit_parent_fraction
from tracermap.pipelines.demo import phantoms

SECONDS = studies.frame_seconds()
RATES = np.array([[0.25, 0.12, 0.05, 0.04]])
DV, CURVES = 0.25 / 0.12 * 2.25, studies.curve_table(phantoms.frame_curves(RATES, SECONDS, 0, 0.04), SECONDS)
TIME, PLASMA, BLOOD, PARENT = phantoms.blood_table()


def fit(blood, **options):
    return tracermap.pet(CURVES, blood=blood, method="2tcm", nuclide="C-11", **options)


@pytest.mark.parametrize(
    ("model", "shape"),
    [
        ("Hill", lambda t: 0.1 + 0.9 / (1 + (t / 15) ** 2.5)),
        ("exponential", lambda t: 0.4 * np.exp(-0.01 * t) + 0.6 * np.exp(-0.2 * t)),
        ("power", lambda t: (1 + (t / 3) ** 3) ** -0.2),
    ],
)
def test_aicc_finds_the_parent_fractions_model(model, shape):
    minutes = np.array([1.0, 2, 4, 7, 10, 20, 30, 45, 60, 90])
    found = fit_parent_fraction(minutes, shape(minutes), 90)
    assert found.model == model and found(np.array([15.0, 75])) == pytest.approx(shape(np.array([15.0, 75])), rel=1e-3)


def test_unsorted_samples_with_missing_cells():
    order = np.random.default_rng(0).permutation(len(phantoms.blood_table()[TIME]))
    blood = {name: values[order].astype(float) for name, values in phantoms.blood_table().items()}
    blood[PARENT][::2], blood[BLOOD][::5] = np.nan, np.nan
    assert fit(blood).table[0]["dv"] == pytest.approx(DV, rel=0.01)


def test_autosampler_with_dispersion_merges_with_manual_samples():
    fine = np.arange(0, 600, 0.1)
    smeared = lfilter(
        [1 - np.exp(-0.1 / 6)],
        [1, -np.exp(-0.1 / 6)],
        0.8e-3 * phantoms.plasma(fine / 60) / phantoms.parent_fraction(fine / 60),
    )
    manual = {name: values[-13:] for name, values in phantoms.blood_table().items()}
    row = fit([{TIME: fine[::10], BLOOD: smeared[::10]}, manual], dispersion="6s").table[0]
    assert [row["dv"], row["k1"]] == pytest.approx([DV, 0.25], rel=0.02)


def test_blood_that_ends_early_gets_a_tail_and_a_warning():
    result = fit({name: values[:-3] for name, values in phantoms.blood_table().items()})
    assert result.table[0]["dv"] == pytest.approx(DV, rel=0.05) and "fitted tail" in result.warnings[0]


def test_uncorrected_blood_is_brought_to_the_images_reference(tmp_path):
    blood = phantoms.blood_table()
    for name in (PLASMA, BLOOD):
        blood[name] = blood[name] * 0.5 ** (blood[TIME] / 1223.4)
    (tmp_path / "blood.json").write_text(json.dumps({"DecayCorrected": False}))
    assert fit(studies.save_columns(tmp_path / "blood.tsv", blood)).table[0]["dv"] == pytest.approx(DV, rel=0.01)


def test_the_saved_input_reads_back(tmp_path):
    first = fit(phantoms.blood_table(), out=tmp_path / "out", no_report=True)
    assert fit(tmp_path / "out/input.tsv").table[0]["dv"] == pytest.approx(first.table[0]["dv"], rel=2e-3)


@pytest.mark.parametrize("units", ["Bq/mL", "MBq/mL"])
def test_a_unit_error_stops_the_run_and_names_the_units(units):
    with pytest.raises(tracermap.InputError, match=f"impossible K1.*{units}.*--blood-units"):
        fit(phantoms.blood_table(), blood_units=units)


def test_whole_blood_alone_needs_its_ratio():
    blood = {name: values for name, values in phantoms.blood_table().items() if name != PLASMA}
    with pytest.raises(tracermap.InputError, match="--plasma-ratio"):
        fit(blood)
    assert fit(blood, plasma_ratio=1.25).table[0]["dv"] == pytest.approx(DV, rel=0.01)


def edited(name, change):
    return phantoms.blood_table() | {name: change(phantoms.blood_table()[name].astype(float))}


@pytest.mark.parametrize("value", [60, 0.01, -999])
def test_a_mistyped_sample_is_left_out(value):
    result = fit(edited(PLASMA, lambda values: np.where(values == values[-5], value, values)))
    assert result.table[0]["dv"] == pytest.approx(DV, rel=0.02) and "50 min is wild" in result.warnings[0]


def test_an_autosampler_that_disagrees_with_the_manual_samples():
    seconds, manual = np.arange(600), {name: values[-13:] for name, values in phantoms.blood_table().items()}
    counted = 0.8e-3 * phantoms.plasma(seconds / 60) / phantoms.parent_fraction(seconds / 60)
    assert "reads 1.3 times" in fit([{TIME: seconds, BLOOD: 1.3 * counted}, manual]).warnings[1]
    with pytest.raises(tracermap.InputError, match="calibration"):
        fit([{TIME: seconds, BLOOD: 0.6 * counted}, manual])


def test_a_parent_fraction_of_one_throughout():
    parent = 1e-3 * phantoms.plasma(phantoms.blood_table()[TIME] / 60)
    assert fit(edited(PARENT, np.ones_like) | {PLASMA: parent}).table[0]["dv"] == pytest.approx(DV, rel=0.01)


@pytest.mark.parametrize(
    ("blood", "cause"),
    [
        ({name: np.delete(values, np.s_[1:44]) for name, values in phantoms.blood_table().items()}, "peak was missed"),
        ({name: values[20:] for name, values in phantoms.blood_table().items()}, "peak was missed"),
        (edited(TIME, lambda seconds: seconds + 180), "clocks disagree"),
        (edited(PARENT, lambda fraction: 1 - fraction), "rises with time"),
        (
            [edited(PARENT, lambda values: values * np.nan), {"time": [1, 10, 30, 90], "parent": [1, 0.7, 0.4, 0.2]}],
            r"time \[min\]",
        ),
    ],
)
def test_blood_that_cannot_be_right_is_refused(blood, cause):
    with pytest.raises(tracermap.InputError, match=cause):
        fit(blood)
