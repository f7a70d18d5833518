"""--agent, --predict and --release-limit, and what a table's curve is taken to be."""

from datetime import datetime, timedelta

import nibabel
import numpy as np
import pytest

import tracermap
from test_images import exports as scanners
from tests import studies
from tests.studies import LN2
from tracermap.pipelines.tia import names

HOURS = np.array([4.0, 24, 96, 168])
KIDNEY = {"time [h]": HOURS, "kidney [FIA]": 0.02 * 0.5 ** (HOURS / 52)}
WARD_HOURS = np.array([1.0, 6, 24, 48])
PROBE = {"time [h]": WARD_HOURS, "patient [uSv/h]": 200 * 0.5 ** (WARD_HOURS / 15)}


def refusal(table, **options):
    with pytest.raises(tracermap.InputError) as caught:
        tracermap.tia(table, **options)
    return str(caught.value)


def test_the_agent_is_read_from_dicom_and_the_user_overrules_it(tmp_path):
    files = scanners.changed(scanners.classic(scanners.VALUES[:1], start=[600]), Radiopharmaceutical="Pluvicto")
    for file in files:
        file.RadiopharmaceuticalInformationSequence[0].Radiopharmaceutical = "Pluvicto"
    scan, facts = scanners.save(files, tmp_path / "scan"), {"nuclide": "Lu-177", "no_report": True}
    settings = tracermap.tia(scan, **facts).record.settings
    assert settings["agent"] == {"value": "psma", "origin": "read"} and settings["prior_used"]["value"] == "psma"
    assert any("state psma" in warning for warning in tracermap.tia(scan, **facts, agent="Lutathera").warnings)
    assert "not made with Ho-166" in refusal(scan, nuclide="Ho-166")


def test_the_agent_is_read_from_a_tables_sidecar(tmp_path):
    (tmp_path / "kidney.json").write_text('{"TracerName": "[177Lu]Lu-DOTA-TATE"}')
    result = tracermap.tia(studies.save_columns(tmp_path / "kidney.tsv", KIDNEY), nuclide="Lu-177")
    assert result.record.settings["prior_used"]["value"] == "dotatate"


def test_an_agent_must_fit_the_nuclide_and_have_a_use():
    assert "not made with Lu-177" in refusal(KIDNEY, nuclide="Lu-177", agent="mibg")
    assert "not a known agent" in refusal(KIDNEY, nuclide="Lu-177", agent="water")
    result = tracermap.tia(KIDNEY, nuclide="Lu-177", agent="psma", method="mono")
    assert "agent" not in result.record.settings and "--agent was not used" in result.warnings[0]


def test_readings_overrule_a_wrong_agent_and_the_run_says_so():
    table = {"time [h]": HOURS, "kidney [FIA]": 0.02 * 0.5 ** (HOURS / 30)}
    result = tracermap.tia(table, nuclide="Y-90", agent="SIR-Spheres", no_report=True)
    assert result.table[0]["tiac_h"] == pytest.approx(0.02 * 30 / LN2, rel=0.03)
    assert any("Check --agent" in warning for warning in result.warnings)


def test_a_model_file_for_an_agent(cli, tmp_path):
    cli("train", "--nuclide", "Lu-177", "--agent", "Pluvicto", "--times", "24h", "-o", tmp_path / "model")
    table = {"time [h]": [24], "kidney [FIA]": [0.01]}
    stored, built_in = (
        tracermap.tia(table, nuclide="Lu-177", agent="psma", model=m) for m in (tmp_path / "model", None)
    )
    assert stored.table[0]["tiac_h"] == built_in.table[0]["tiac_h"]
    assert "not trained for dotatate" in refusal(table, nuclide="Lu-177", agent="dotatate", model=tmp_path / "model")


def test_a_surrogates_table_gives_the_therapys_integral():
    """A biological half-life of 80 h, measured with In-111."""
    table = {"time [h]": HOURS, "kidney [FIA]": 0.02 * 0.5 ** (HOURS / 80 + HOURS / 67.31)}
    for nuclide, life in (("Lu-177", 159.5), ("Y-90", 64.1)):
        result = tracermap.tia(table, nuclide="In-111", predict=nuclide, agent="dotatate")
        assert result.nuclide == nuclide
        assert result.table[0]["tiac_h"] == pytest.approx(0.02 / LN2 / (1 / 80 + 1 / life), rel=0.04)


@pytest.mark.parametrize(("washout", "rise"), [(50, 0.3), (70, 1), (110, 3)])
def test_a_short_lived_surrogate_gives_a_wide_deviation(washout, rise):
    present = 0.02 * (0.5 ** (1 / washout) - 0.5 ** (1 / rise)) * 2 ** (1 / 159.5 - 60 / 67.71)
    (row,) = tracermap.tia({"time [h]": [1], "lesion [FIA]": [present]}, nuclide="Ga-68", predict="Lu-177").table
    assert abs(row["tiac_h"] - 0.02 * (washout - rise) / LN2) < 2.5 * row["tiac_sd_h"] > row["tiac_h"]


def test_a_gallium_surrogate_of_yttrium_is_not_taken_for_microspheres():
    (row,) = tracermap.tia({"time [h]": [1], "kidney [FIA]": [0.01]}, nuclide="Ga-68", predict="Y-90").table
    assert row["tiac_sd_h"] > 0.5 * row["tiac_h"]


@pytest.mark.parametrize(("surrogate", "life"), [("Tc-99m", 6.015), ("Ho-166", 26.8)])
def test_a_scout_of_microspheres_needs_no_agent(surrogate, life):
    table = {"time [h]": [2], "liver [FIA]": [0.8 * 0.5 ** (2 / life)]}
    result = tracermap.tia(table, nuclide=surrogate, predict="Y-90", no_report=True)
    assert result.table[0]["tiac_h"] == pytest.approx(0.8 * 64.1 / LN2, rel=0.01)
    (warning,) = result.warnings
    assert "stay in place" in warning


def test_a_surrogate_keeps_the_agents_that_both_nuclides_have():
    table = {"time [h]": HOURS[:2], "kidney [FIA]": [0.02, 0.012]}
    result = tracermap.tia(table, nuclide="Pb-203", predict="Pb-212", no_report=True)
    assert result.record.settings["prior_used"]["value"] == "dotatate, psma, other"


def test_a_surrogates_scan_gives_the_therapys_dose():
    """1 GBq of Y-90 that stays in 1 kg gives 49.7 Gy (Dezarn et al., Med Phys 2011;38:4824)."""
    scan = nibabel.Nifti1Image(np.full((10, 10, 10), 1e5 * 0.5 ** (2 / 6.015), "f4"), np.diag([10, 10, 10, 1]))
    facts = studies.SCANS | {"nuclide": "Tc-99m", "activity": "100MBq", "times": "2h"}
    tia = tracermap.tia(scan, **facts, predict="Y-90", agent="MAA")
    assert tia.table[0]["tiac_voxel_sum_h"] == pytest.approx(64.1 / LN2, rel=0.01)
    dose = tracermap.dose(tia, method="local").maps["dose"].get_fdata()
    assert dose.mean() == pytest.approx(4.97 / 1.04, rel=0.02)


@pytest.mark.parametrize("method", ["ml", "mono"])
@pytest.mark.parametrize(
    ("limit", "fall"), [("20uSv/h", 10), ("2 mR/h", 10), ("20uGy/h", 10), ("925MBq", 4 * 2 ** (1 / 15 - 1 / 192.5))]
)
def test_release(method, limit, fall):
    (row,) = tracermap.tia(PROBE, nuclide="I-131", activity="3700MBq", release_limit=limit, method=method).table
    assert row["release_h"] == pytest.approx(15 * np.log2(fall), rel=0.02) and 0 < row["release_sd_h"] < 4


def test_the_deviation_of_release_covers_the_truth():
    rng = np.random.default_rng(0)
    lives, hours = rng.uniform(9, 26, 100), np.array([0.0, 6, 24])
    readings = 200 * 0.5 ** (hours / lives[:, None]) * rng.normal(1, 0.05, (100, 3))
    table = {"time [h]": hours} | {f"p{n} [uSv/h]": each for n, each in enumerate(readings)}
    rows = tracermap.tia(table, nuclide="I-131", release_limit="40uSv/h", no_report=True).table
    error = studies.column(rows, "release_h") - lives * np.log2(5)
    assert np.mean(np.abs(error) < 2 * studies.column(rows, "release_sd_h")) >= 0.9


@pytest.mark.parametrize("method", ["ml", "mono"])
def test_a_series_that_begins_the_next_day_has_a_release_but_no_tiac(method):
    hours = np.array([20.0, 30, 44, 54])
    table = {"time [h]": hours, "probe [uSv/h]": 200 * 0.5 ** (hours / 15)}
    (row,) = tracermap.tia(table, nuclide="I-131", release_limit="20uSv/h", method=method).table
    assert row["release_h"] == pytest.approx(15 * np.log2(10), rel=0.03) and np.isnan(row["tiac_h"])


def test_the_date_of_release_follows_a_change_of_clocks():
    """The limit is met after 30 h, and Berlin's clocks went forward on the night between."""
    table = {"date": ["2024-03-30 10:00", "2024-03-31 02:00Z", "2024-04-01 08:00"], "probe [uSv/h]": [200, 91.17, 25]}
    options = {"nuclide": "I-131", "release_limit": "50uSv/h", "time_zone": "Europe/Berlin", "method": "mono"}
    (row,) = tracermap.tia(table, **options, no_report=True).table
    assert row["release_at"] == "2024-03-31T17:00"


def test_release_has_a_date_and_the_result_keeps_the_sheets_own_readings(cli, tmp_path):
    start, rates = datetime(2024, 3, 4, 10, 30), [12000, 6000, 1500]
    lines = [f"{start + timedelta(hours=h):%Y-%m-%d %H:%M},{rate}" for h, rate in zip((0, 15, 45), rates, strict=True)]
    (tmp_path / "ward.csv").write_text("\n".join(["date,probe [cpm]", *lines]))
    cli("tia", tmp_path / "ward.csv", "--nuclide", "I-131", "--release-limit", "3000cpm", "-o", tmp_path / "out")
    result = tracermap.load(tmp_path / "out")
    assert abs(datetime.fromisoformat(result.table[0]["release_at"]) - start - timedelta(hours=30)) < timedelta(hours=1)
    (readings,) = result.readings
    assert readings.as_read == pytest.approx(rates) and readings.read_units == "cpm"
    assert readings.dates[1] == "2024-03-05T01:30" and result.release_limit == (50, "cps")
    (row,) = tracermap.tia(PROBE, nuclide="I-131", release_limit="1mSv/h", injected_at="2024-03-04T10:00").table
    assert (row["release_h"], row["release_at"]) == (0, "2024-03-04T10:00")


@pytest.mark.parametrize(
    ("table", "options", "cause"),
    [
        (PROBE, {"release_limit": "800MBq"}, "needs the injected activity"),
        (PROBE, {"release_limit": "50cps"}, "own kind of unit"),
        (PROBE, {"release_limit": "20"}, "not a dose rate"),
        (PROBE, {"release_limit": "20uSv/h", "method": "trapezoid"}, "fits no curve"),
        (PROBE, {"release_limit": "20uSv/h", "predict": "Lu-177"}, "surrogate"),
        (KIDNEY, {"release_limit": "80MBq", "activity": "1GBq"}, "whole body"),
        (KIDNEY, {"activity": "101GBq"}, "beyond any therapy"),
        ({"time [h]": HOURS, "liver [MBq]": [160, 90, 40, 20]}, {"activity": "100MBq"}, "1.6 times"),
        ({"time [h]": HOURS, "Blood [cpm]": [900, 300, 40, 20]}, {}, "no calibration"),
        ({"time [h]": HOURS, "thyroid [cps]": [900, 800, 600, 400]}, {}, "no calibration"),
        ({"time [h]": HOURS, "Thyroid [%IA]": [30, 50, 45, 40]}, {}, "--decay-corrected-to"),
        ({"time [h]": HOURS, "uptake [%]": [30, 50, 45, 40]}, {}, "--decay-corrected-to"),
        ({"time [h]": HOURS, "counts [cps]": [900, 800, 600, 400]}, {"kind": "organ"}, "no calibration"),
        ({"patient": ["Ann"] * 4, "time [h]": HOURS, "blood [cpm]": [900, 300, 40, 20]}, {}, "no calibration"),
        ({"patient": ["Ann"] * 4, "time [h]": HOURS, "thyroid [%]": [30, 50, 45, 40]}, {}, "--decay-corrected-to"),
        (PROBE | {"thyroid [%]": [10, 30, 50, 45]}, {}, "table of its own"),
    ],
)
def test_refusals(table, options, cause):
    assert cause in refusal(table, nuclide="I-131", **options)


def test_blood_counts_beside_a_probe_get_no_value():
    body, blood = tracermap.tia(PROBE | {"blood [cpm]": [900, 700, 300, 90]}, nuclide="I-131").table
    assert body["tiac_h"] > 0 and np.isnan(blood["tiac_h"])


def test_scans_of_an_impossible_activity_are_refused(torso):
    held_mbq = torso.image[..., 0].sum() * 0.48**3 / 1e6
    for activity, cause in ((f"{held_mbq / 1.6}MBq", "Check the units"), ("7400GBq", "beyond any therapy")):
        assert cause in refusal(
            **{"table" if k == "source" else k: v for k, v in studies.scans(torso).items()} | {"activity": activity}
        )


def test_names_are_matched_as_words():
    assert not any(map(names.names_organ, ["Oliver", "OLIVER", "Lungu", "Kloberg", "Metz", "Forest"]))
    assert all(map(names.names_organ, ["Liver", "KidneyLeft", "kidneys", "LIVER_1", "lesion2", "RemainderOfBody"]))
    assert all(map(names.names_whole_body, ["WholeBody", "whole-body", "WB", "Total body", "wholebody"]))
    assert all(map(names.names_organ, ["leftkidney", "RKIDNEY", "kidneyr", "wholeliver", "thyroidbed", "Leber"]))
    assert not any(map(names.names_organ, ["renal failure", "Thyroid disease 3", "Sliver", "Boner", "Reiner"]))
    assert all(map(names.names_blood, ["Whole blood", "wholeblood", "bloodpool", "BLOOD_2", "Blut"]))
    assert not names.names_blood("Bloodworth")


@pytest.mark.parametrize("heading", ["activity [MBq]", "dose rate [uSv/h]"])
def test_a_patients_name_never_says_what_was_measured(heading):
    people = ["Anna", "Oliver", "Wei Lung", "Tom Blood"]
    table = {"patient": np.repeat(people, 3).tolist(), "time [h]": [2, 24, 48] * 4, heading: [3400, 1330, 520] * 4}
    rows = tracermap.tia(table, nuclide="I-131", activity="3700MBq", no_report=True).table
    assert studies.column(rows, "tiac_h") == pytest.approx(rows[0]["tiac_h"], rel=1e-6)


def test_a_heading_says_what_was_measured_beside_a_column_of_patients():
    wide = {"time [h]": HOURS, "blood [kBq/mL]": [200, 20, 3, 1]}
    rows = [
        tracermap.tia(table, nuclide="Lu-177", activity="7400MBq", no_report=True).table[0]
        for table in (wide, {"patient": ["Ann"] * 4} | wide)
    ]
    assert rows[0]["tiac_h_per_ml"] == rows[1]["tiac_h_per_ml"]
