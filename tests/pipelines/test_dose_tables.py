"""Dose from tables of readings, against the published formulas and sphere doses."""

import numpy as np
import pytest

import tracermap

HOURS = np.array([2.0, 24, 48, 96])
PATIENT = {"weight": "70kg", "height": "1.75m", "sex": "male"}
MEAN_LIFE = 20 / np.log(2)
DECAY = 0.5 ** (HOURS / 20)


def fitted(curves, nuclide="I-131", activity="3700MBq", **options):
    """Each curve starts at its value, and halves in 20 h."""
    table = {"time [h]": HOURS} | {name: start * DECAY for name, start in curves.items()}
    return tracermap.tia(table, nuclide=nuclide, activity=activity, no_report=True, **{"method": "mono"} | options)


def rows(*cycles, **options):
    return {row["region"]: row for row in tracermap.dose(list(cycles), **options).table}


def test_lu177_spheres_are_the_published_ones():
    """PyTheranostics' values, in Gy/(Bq·s)."""
    spheres = {"a=0.932g": 2.49e-11, "b=14.6g": 1.63e-12, "c=0.276kg": 8.81e-14}
    found = rows(fitted({f"{name} [MBq]": 10 for name in "abc"}, "Lu-177", None), mass=list(spheres))
    doses = [row["mean_dose_gy"] / (10 * MEAN_LIFE * 3.6e9) for row in found.values()]
    assert doses == pytest.approx(list(spheres.values()), rel=0.02, abs=0)


def test_blood_dose_from_samples_and_the_greatest_activity(cli, tmp_path):
    fitted({"whole body [FIA]": 1, "Blood [%IA/L]": 3}).save(tmp_path / "tia")
    text = cli("dose", tmp_path / "tia", "--weight", "70kg", "--limit", "BLOOD=2Gy", "-o", tmp_path / "dose")
    body, blood = tracermap.load(tmp_path / "dose").table
    expected = 108 * 3e-5 * MEAN_LIFE + 0.0188 * MEAN_LIFE / 70 ** (2 / 3)
    found = [blood["gy_per_gbq"], blood["mean_dose_gy"], blood["max_activity_gbq"]]
    assert found == pytest.approx([expected, 3.7 * expected, 2 / expected], rel=1e-3)
    assert f"{2 / expected:.3g} GBq, set by blood" in text
    # Buckley et al., J Nucl Med 2009;50:1518, fitted to MIRD's phantoms.
    assert body["gy_per_gbq"] == pytest.approx(0.134 * 70**-0.921 * MEAN_LIFE, rel=0.04)


@pytest.mark.parametrize(("sex", "ml"), [("male", 5021.5), ("female", 4484.5)])
def test_blood_dose_from_a_probe_alone(sex, ml):
    blood = rows(fitted({"patient 7 [uSv/h]": 200}, activity=None), **PATIENT | {"sex": sex})["blood"]
    hours = fitted({"patient 7 [uSv/h]": 200}).table[0]["tiac_h"]
    assert blood["gy_per_gbq"] == pytest.approx(hours * (108 * 0.14 / ml + 0.0188 / 70 ** (2 / 3)), rel=1e-3)
    assert np.isnan(blood["mean_dose_gy"]) and blood["gy_per_gbq_sd"] > 0.14 * blood["gy_per_gbq"]


def test_all_the_bloods_activity_gives_its_dose_with_its_mass_and_plasma_gives_none():
    tia = fitted({"whole body [FIA]": 1, "blood [FIA]": 0.15, "plasma [%IA/L]": 4})
    result = tracermap.dose(tia, weight="70kg", mass="blood=5.3kg")
    expected = 108 * 3e-5 * MEAN_LIFE + 0.0188 * MEAN_LIFE / 70 ** (2 / 3)
    assert result.table[1]["gy_per_gbq"] == pytest.approx(expected, rel=1e-3)
    assert len(result.table) == 2 and "not whole blood" in " ".join(result.warnings)


def test_one_patient_is_chosen_from_a_wards_sheet():
    table = {"patient": ["A"] * 4 + ["AB"] * 4, "time [h]": [*HOURS, *HOURS], "injected [MBq]": [3700] * 4 + [1100] * 4}
    table |= {"whole body [FIA]": [*DECAY, *DECAY], "blood [%IA/L]": [*(3 * DECAY), *DECAY]}
    tia = tracermap.tia(table, nuclide="I-131", method="mono", no_report=True)
    for patient, gbq, in_blood in (("a", 3.7, 3e-5), ("AB", 1.1, 1e-5)):
        result = tracermap.dose(tia, patient=patient, weight="70kg")
        expected = gbq * MEAN_LIFE * (108 * in_blood + 0.0188 / 70 ** (2 / 3))
        assert [row["region"] for row in result.table] == ["whole body", "blood"]
        assert [result.table[1]["mean_dose_gy"], result.injected_mbq] == pytest.approx([expected, 1000 * gbq], rel=1e-3)
    with pytest.raises(tracermap.InputError, match="begins with 'B'"):
        tracermap.dose(tia, patient="B", weight="70kg")


def test_a_curve_is_what_tia_fitted_it_as():
    with pytest.raises(tracermap.InputError, match="--mass 'segment IV="):
        rows(fitted({"segment IV [FIA]": 1}, "Y-90", kind="organ"), weight="70kg")
    assert rows(fitted({"Oliver [FIA]": 1}), weight="70kg")["Oliver"]["photon_share"] > 0.3


def test_the_formula_for_iodide_is_not_used_for_mibg():
    with pytest.raises(tracermap.InputError, match="not mIBG"):
        rows(fitted({"whole body [FIA]": 1}, agent="mibg", method=None), **PATIENT)


LONG = "Source;Target;S [mGy/(MBq*h)]\nliver;liver;0,05\nLiver;kidneys;0,002\n"
LONG += "rest of body;kidneys;0,001\nliver;marrow;0,0005"
WIDE = "target [Gy/(MBq*h)],liver,remainder\nliver,5e-5,\nkidneys,2e-6,1e-6\nmarrow,5e-7,"
TURNED = "source [uGy/(MBq*h)],liver,kidney,marrow\nliver,50,2,0.5\nremainder,,1,"
ANNOTATED = "Target,Mass (g),Liver [uGy/(MBq*h)],Remainder [uGy/(MBq*h)],Remarks\nLiver,1800,50,,checked\n"
ANNOTATED += "Kidneys,310,2,1,both\nmarrow,1170,0.5,,red"


@pytest.mark.parametrize("text", [LONG, WIDE, TURNED, ANNOTATED])
def test_cross_dose_in_any_layout(text, tmp_path):
    (tmp_path / "s.csv").write_text(text)
    tia = fitted({"whole body [MBq]": 3700, "liver [MBq]": 500, "kidney [MBq]": 100}, "Lu-177")
    found = rows(tia, s_values=tmp_path / "s.csv", mass="Kidneys=276g", weight="70kg")
    expected = {"liver": 500 * 5e-5, "marrow": 500 * 5e-7, "kidney": 100 * 8.81e-14 * 3.6e9 + 500 * 2e-6 + 3200 * 1e-6}
    assert {name: found[name]["mean_dose_gy"] / MEAN_LIFE for name in expected} == pytest.approx(expected, rel=0.015)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (WIDE.replace("Gy/", "mGy/"), "about 1.71e\\+06 g"),
        ("target [Gy/(MBq*s)],kidney\nkidney,3e-4", "about 0.079 g"),
        ("target,S [mGy/(MBq*h)]\nliver,0.05", "lacks a target or a source"),
        ("target,liver\nliver,0.05", "--s-units"),
    ],
)
def test_s_values_that_cannot_be_right_are_refused(text, cause, tmp_path):
    (tmp_path / "s.csv").write_text(text)
    with pytest.raises(tracermap.InputError, match=cause):
        rows(
            fitted({"liver [MBq]": 500, "kidney [MBq]": 100}, "Lu-177"), s_values=tmp_path / "s.csv", mass="kidney=276g"
        )


def test_cycles_add_with_their_beds():
    cycles = [fitted({"kidney [MBq]": mbq}, "Lu-177") for mbq in (300, 150)]
    row = rows(*cycles, mass="kidney=276g", alpha_beta="2.6Gy", repair_half_time="2.8h")["kidney"]
    doses = np.array([300, 150]) * MEAN_LIFE * 8.81e-14 * 3.6e9
    expected = [doses.sum(), doses.sum() / 7.4, np.sum(doses * (1 + doses / 2.6 * 2.8 / 22.8))]
    assert [row["mean_dose_gy"], row["gy_per_gbq"], row["bed_gy"]] == pytest.approx(expected, rel=0.015)


@pytest.mark.parametrize(
    ("curves", "options", "cause"),
    [
        ({"thyroid [FIA]": 0.3}, {}, "--mass thyroid="),
        ({"thyroid [FIA]": 0.3}, {"mass": "thyroid=20"}, "no unit"),
        ({"thyroid [FIA]": 0.3}, {"mass": "liver=20g"}, "Choose from: thyroid"),
        ({"whole body [FIA]": 1}, {}, "--weight"),
        ({"whole body [FIA]": 1}, {"weight": "70kg", "sex": "male"}, "--height"),
        ({"whole body [FIA]": 1}, {"weight": "20kg", "height": "110cm", "sex": "male"}, "adult"),
        ({"blood [%IA/L]": 3}, PATIENT, "whole body's curve"),
        ({"whole body [FIA]": 1}, {"weight": "70kg", "limit": "blood=2Gy"}, "--height and --sex"),
        ({"whole body [FIA]": 1}, {"mass": "whole body=70kg"}, "--weight"),
        ({"whole body [FIA]": 1, "blood [FIA]": 0.15}, {"weight": "70kg"}, "--mass blood="),
        ({"Anna [FIA]": 1, "Ben [FIA]": 1}, PATIENT, "one patient's"),
    ],
)
def test_what_is_missing_stops_the_run(curves, options, cause):
    with pytest.raises(tracermap.InputError, match=cause):
        rows(fitted(curves), **options)


def test_options_that_play_no_part_are_not_recorded():
    result = tracermap.dose(fitted({"thyroid [FIA]": 0.3}), mass="thyroid=20g", rbe=5, noise="1%", **PATIENT)
    assert not {"rbe", "noise", "weight", "height", "sex"} & result.record.options.keys()
    assert sum("was not used" in warning for warning in result.warnings) == 5
