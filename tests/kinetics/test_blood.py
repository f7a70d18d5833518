import json
from datetime import datetime, timedelta

import nibabel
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


def whole_blood(seconds):
    return 0.8e-3 * phantoms.plasma(seconds / 60) / phantoms.parent_fraction(seconds / 60)


def last_samples(count=13):
    return {name: values[-count:] for name, values in phantoms.blood_table().items()}


@pytest.mark.parametrize(("calibration", "sticking"), [(1.3, 0), (0.75, 0), (1.08, 0), (1, 0.012), (0.8, 0.012)])
def test_an_autosampler_is_brought_to_the_manual_samples(calibration, sticking):
    seconds = np.arange(601)
    counted = calibration * (whole_blood(seconds) + sticking * np.cumsum(whole_blood(seconds)) / 60)
    row = fit([{TIME: seconds, BLOOD: counted}, last_samples()]).table[0]
    assert [row["dv"], row["k1"]] == pytest.approx([DV, 0.25], rel=0.035)


@pytest.mark.parametrize(("calibration", "last_second", "manual"), [(0.6, 600, 13), (1.5, 400, 9), (0.6, 400, 9)])
def test_an_autosampler_that_cannot_be_reconciled_stops_the_run(calibration, last_second, manual):
    seconds = np.arange(last_second)
    assert fit([{TIME: seconds, BLOOD: whole_blood(seconds)}, last_samples(manual)]).table[0]["dv"] > 0
    with pytest.raises(tracermap.InputError, match="calibration"):
        fit([{TIME: seconds, BLOOD: calibration * whole_blood(seconds)}, last_samples(manual)])


@pytest.mark.parametrize(("step", "end", "first_manual"), [(5, 900, 180), (10, 900, 180), (1, 400, 450)])
@pytest.mark.parametrize("calibration", [0.8, 1.25])
def test_a_slow_autosampler_or_one_without_overlap_is_reconciled_too(step, end, first_manual, calibration):
    seconds, table = np.arange(0, end, step), phantoms.blood_table()
    manual = {name: values[table[TIME] >= first_manual] for name, values in table.items()}
    right, off = (fit([{TIME: seconds, BLOOD: k * whole_blood(seconds)}, manual]) for k in (1, calibration))
    assert off.table[0]["dv"] == pytest.approx(right.table[0]["dv"], rel=0.025)


def test_an_autosampler_must_lead_to_the_manual_samples_in_its_own_column():
    seconds = np.r_[:400, 600, 900, 1800, 2700, 3600, 5400]
    manual = {name: values for name, values in phantoms.blood_table().items() if name != BLOOD}
    assert fit([{TIME: seconds, BLOOD: whole_blood(seconds)}, manual]).table[0]["dv"] == pytest.approx(DV, rel=0.02)
    with pytest.raises(tracermap.InputError, match="calibration"):
        fit([{TIME: seconds, BLOOD: np.where(seconds < 400, 0.6, 1) * whole_blood(seconds)}, manual])


def test_a_samplers_raw_counts_take_their_scale_from_the_manual_samples(tmp_path):
    seconds, injected = np.arange(-60, 601), datetime(2024, 3, 1, 10)
    counts = 40 + 17 * whole_blood(np.maximum(seconds, 0)) * 0.5 ** (seconds / 1223.4)
    moments = (injected + timedelta(seconds=second) for second in seconds.tolist())
    lines = [f"{moment:%Y %m %d %H %M %S}.0 {count:.3f} 900 800" for moment, count in zip(moments, counts, strict=True)]
    (tmp_path / "raw.crv").write_text("\n".join(lines))
    row = fit([tmp_path / "raw.crv", last_samples()], injected_at="2024-03-01T10:00").table[0]
    assert [row["dv"], row["k1"]] == pytest.approx([DV, 0.25], rel=0.02)
    with pytest.raises(tracermap.InputError, match="--injected-at"):
        fit([tmp_path / "raw.crv", last_samples()])


def test_blood_cannot_hold_more_than_was_injected():
    blood = phantoms.blood_table()
    assert fit(blood, activity="300MBq").table[0]["dv"] == pytest.approx(DV, rel=0.01)
    assert fit(blood, activity="0.1MBq").table[0]["dv"] == pytest.approx(DV, rel=0.01)  # a mouse
    with pytest.raises(tracermap.InputError, match="times the injected activity"):
        fit(blood, activity="300MBq", blood_units="uCi/mL")


def test_a_tiny_k1_needs_its_units_confirmed():
    blood = edited(PLASMA, lambda values: 37 * values) | {BLOOD: 37 * phantoms.blood_table()[BLOOD]}
    with pytest.raises(tracermap.InputError, match=r"unlikely K1.*--blood-units"):
        fit(blood)
    assert fit(blood, blood_units="kBq/mL", blood_volume=0.001).table[0]["dv"] == pytest.approx(DV / 37, rel=0.06)


def test_a_metabolised_tracer_needs_a_parent_fraction(tmp_path):
    blood = {TIME: phantoms.blood_table()[TIME], PLASMA: 1e-3 * phantoms.plasma(phantoms.blood_table()[TIME] / 60)}

    def fit_as(tracer, **options):
        (tmp_path / "scan.json").write_text(json.dumps({"TracerName": tracer}))
        return fit(blood, sidecar=tmp_path / "scan.json", **options)

    with pytest.raises(tracermap.InputError, match="--no-metabolites"):
        fit_as("[11C]PBR28")
    with pytest.raises(tracermap.InputError, match="below 1"):
        fit(edited(PARENT, np.ones_like), sidecar=tmp_path / "scan.json")
    assert not fit_as("[11C]PBR28", no_metabolites=True).warnings and not fit_as("[18F]FDG").warnings
    assert "no parent fraction" in fit_as("XY-123").warnings[0]


def test_a_column_that_may_be_the_parent_fraction_must_be_explained():
    blood = {"HPLC 1" if name == PARENT else name: values for name, values in phantoms.blood_table().items()}
    with pytest.raises(tracermap.InputError, match=r"'HPLC 1'.*--columns"):
        fit(blood)
    result = fit(blood, columns="HPLC 1=parent fraction")
    assert result.table[0]["dv"] == pytest.approx(DV, rel=0.01) and "HPLC 1  ->  parent fraction" in result.summary()
    assert "--columns was not used" in fit(phantoms.blood_table(), columns="HPLC 1=parent fraction").warnings[0]


def test_the_parents_concentration_in_a_few_samples_gives_its_fraction():
    blood = phantoms.blood_table()
    blood["Parent [kBq/mL]"] = np.where(blood[TIME] >= 120, blood[PLASMA] * blood.pop(PARENT), np.nan)
    assert fit(blood).table[0]["dv"] == pytest.approx(DV, rel=0.01)


@pytest.mark.parametrize(("units", "per_kbq"), [("SUV", 70 / 350), ("%ID/mL", 100 / 350e3)])
def test_blood_on_another_scale_needs_the_activity(units, per_kbq):
    blood = {
        name.replace("kBq/mL", units): values * (per_kbq if "kBq" in name else 1)
        for name, values in phantoms.blood_table().items()
    }
    with pytest.raises(tracermap.InputError, match="--activity"):
        fit(blood)
    assert fit(blood, activity="350MBq", weight="70kg").table[0]["dv"] == pytest.approx(DV, rel=0.01)


def test_an_image_and_blood_in_suv_need_no_weight():
    voxels = np.tile(phantoms.frame_curves(RATES, SECONDS, 0, 0.04)[:, 0] / 5000, (4, 4, 4, 1))
    image = nibabel.Nifti1Image(voxels, np.eye(4), extra=studies.sidecar(SECONDS) | {"Units": "g/mL"})
    blood = {
        name.replace("kBq/mL", "SUV"): values / (5 if "kBq" in name else 1)
        for name, values in phantoms.blood_table().items()
    }
    assert tracermap.pet(image, blood=blood, method="2tcm").table[0]["dv"] == pytest.approx(DV, rel=0.01)


def test_late_samples_typed_as_zero_are_left_out():
    result = fit(edited(PLASMA, lambda values: np.r_[values[:-2], 0, 0]))
    assert result.table[0]["dv"] == pytest.approx(DV, rel=0.01) and "are zero" in result.warnings[0]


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
        (edited(PARENT, lambda fraction: np.r_[fraction[:-2], 0, 0]), "exactly 0"),
        (edited(PARENT, lambda fraction: np.r_[0, fraction[1:]]), "exactly 0"),
        (edited(BLOOD, lambda values: 1000 * values), "differ by a factor"),
        (edited(PARENT, np.zeros_like), "exactly 0"),
        ([phantoms.blood_table(), edited(PLASMA, lambda values: 1.2 * values)], "more than one subject"),
        (
            [edited(PARENT, lambda values: values * np.nan), {"time": [1, 10, 30, 90], "parent": [1, 0.7, 0.4, 0.2]}],
            r"time \[min\]",
        ),
    ],
)
def test_blood_that_cannot_be_right_is_refused(blood, cause):
    with pytest.raises(tracermap.InputError, match=cause):
        fit(blood)
