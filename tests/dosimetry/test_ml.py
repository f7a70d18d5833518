from concurrent.futures import ThreadPoolExecutor
from itertools import groupby

import numpy as np
import pytest
from scipy.optimize import curve_fit
from sklearn.ensemble import AdaBoostRegressor, GradientBoostingRegressor

import tracermap
from tests import studies
from tests.studies import LN2
from tracermap.dosimetry.time_activity import ml_paper
from tracermap.kinetics import Status
from tracermap.pipelines.demo import phantoms

HOURS = np.array([2.0, 4, 24, 48, 96, 168])
KIDNEY, KIDNEY_TIAC = 0.02 * (0.5 ** (HOURS / 50) - 0.5**HOURS), 0.02 * 49 / LN2


def organ(readings, hours=HOURS, **options):
    return tracermap.tia(studies.fraction_table(hours, readings), nuclide="Lu-177", **options).table[0]


@pytest.mark.parametrize(
    ("points", "floor", "accuracy", "iqr", "rmse"),
    [(4, 0, 98.5, 2.6, 3.8), (12, 0, 98.5, 2.6, 3.8), (6, 0.002, 95, 4.5, 4.8)],
)
def test_probe_series(points, floor, accuracy, iqr, rmse):
    table, bi, truth = studies.probe_study(points, 1000, points, floor)
    found = studies.score_probes(tracermap.tia(table, nuclide="I-131").table, bi, truth)
    assert found["class"] >= accuracy and found["iqr"] <= iqr and found["rmse"] <= rmse and found["worst"] <= 25
    assert 90 <= found["coverage"] <= 99


def test_a_patient_does_not_depend_on_the_others_in_the_sheet():
    table = studies.probe_study(5, 40, 0)[0]
    alone = tracermap.tia({name: table[name] for name in ("time [h]", "p7 [FIA]")}, nuclide="I-131").table[0]
    among = tracermap.tia(table, nuclide="I-131").table[7]
    assert [alone["tiac_h"], alone["tiac_sd_h"]] == pytest.approx([among["tiac_h"], among["tiac_sd_h"]], rel=1e-5)


@pytest.mark.parametrize("seed", range(4))
def test_any_schedule_gives_the_integral_of_the_reported_curve(seed):
    rng = np.random.default_rng(seed)
    hours = np.sort(np.r_[96, rng.choice([1.0, 4, 20, 24, 48, 72, 168, 400], [0, 2, 9, 29][seed])])
    readings = rng.normal(exact := 0.02 * (0.5 ** (hours / 55) - 0.5**hours), np.hypot(0.05 * exact, 1e-4))
    readings[1:-1:5] = np.nan
    row = organ(readings, hours)
    terms = row["amplitude"] * row["effective_half_life_h"] + row["early_amplitude"] * np.nan_to_num(
        row["early_half_life_h"]
    )
    assert row["tiac_h"] == pytest.approx(terms / LN2) and 0 < row["extrapolated"] < 1
    assert abs(row["tiac_h"] - 0.02 * 54 / LN2) < 3 * row["tiac_sd_h"]


def test_very_slow_clearance_is_outside_the_prior():
    hours = studies.probe_hours(6)
    row = tracermap.tia(studies.fraction_table(hours, 0.5 ** (hours / 120)), nuclide="I-131").table[0]
    assert row["status"] == Status.OUTSIDE_PRIOR and row["tiac_h"] == pytest.approx(120 / LN2, rel=0.01)


def test_very_late_uptake_is_outside_the_prior():
    row = organ(0.02 * (0.5 ** (HOURS / 100) - 0.5 ** (HOURS / 40)))
    assert row["status"] == Status.OUTSIDE_PRIOR and row["tiac_h"] == pytest.approx(0.02 * 60 / LN2, rel=0.02)


@pytest.mark.parametrize(("index", "factor"), [(2, 3), (3, 0.3), (4, 10)])
def test_one_wild_reading_is_left_out(index, factor):
    row = organ(KIDNEY * np.where(np.arange(6) == index, factor, 1))
    assert row["status"] == Status.OUTSIDE_PRIOR and row["tiac_h"] == pytest.approx(KIDNEY_TIAC, rel=0.02)


def test_a_wild_reading_among_four_is_flagged():
    assert organ(KIDNEY[[1, 2, 4, 5]] * [1, 3, 1, 1], HOURS[[1, 2, 4, 5]])["status"] != Status.FITTED


@pytest.mark.parametrize(("shift", "rmse", "bias", "lesion"), [(0, 16, 2.5, 7), (12, 19, 4, 12)])
def test_spect(shift, rmse, bias, lesion):
    torso = phantoms.torso(
        seed=shift,
        shift_mm=shift,
        kinetics=np.array(list(phantoms.TORSO.values())) + np.outer([25, 0, 0, 0, 0], [1, 0, 0, 0]),
    )
    found = studies.score(torso, tracermap.tia(**studies.scans(torso)), "tiac")
    assert found["rmse"] <= rmse and found["regional bias"] <= bias and abs(found["lesion bias"]) <= lesion
    assert 90 <= found["coverage"] <= 99


def test_spect_does_not_depend_on_chunks_or_workers(torso):
    whole, pieces = (
        tracermap.tia(**studies.scans(torso), **o) for o in ({"workers": 1}, {"workers": 5, "memory": "1MB"})
    )
    np.testing.assert_array_equal(whole.maps["tiac"].get_fdata(), pieces.maps["tiac"].get_fdata())


def test_concurrent_training_and_a_damaged_cache_change_nothing(tmp_path, monkeypatch):
    monkeypatch.setenv("TRACERMAP_CACHE", str(tmp_path))
    with ThreadPoolExecutor(3) as pool:
        values = list(pool.map(lambda _: organ(KIDNEY)["tiac_h"], range(3)))
    (cached,) = tmp_path.iterdir()
    cached.write_bytes(cached.read_bytes()[:100])
    assert {*values} == {organ(KIDNEY)["tiac_h"]}


def test_a_model_file_carries_a_labs_own_prior(cli, tmp_path):
    (tmp_path / "prior.toml").write_text('name = "ours"\n[[curves]]\nclass = "mono"\nhalf_life_h = [29.5, 30.5]\n')
    cli("train", "--nuclide", "Lu-177", "--times", "24h", "--prior", tmp_path / "prior.toml", "-o", tmp_path / "model")
    row = organ([0.01], [24.0], model=tmp_path / "model")
    assert row["tiac_h"] == pytest.approx(0.01 * 2 ** (24 / 30) * 30 / LN2, rel=0.01)
    with pytest.raises(tracermap.InputError, match="trained for Lu-177"):
        tracermap.tia(studies.fraction_table(HOURS, KIDNEY), nuclide="I-131", model=tmp_path / "model")


def test_a_pickle_is_not_taken_for_a_model(tmp_path):
    np.savez(tmp_path / "model.npz", description=np.array({"format": 1}, dtype=object))
    with pytest.raises(tracermap.InputError, match="not a model file"):
        organ(KIDNEY, model=tmp_path / "model.npz")


def test_the_papers_system(monkeypatch):
    monkeypatch.setattr(ml_paper.Published, "effort", ml_paper.Effort(3000, 2, 250))
    table, bi, truth = studies.probe_study(4, 300, 1)
    found = studies.score_probes(tracermap.tia(table, nuclide="I-131", method="ml-paper").table, bi, truth)
    assert found["class"] >= 95 and found["iqr"] <= 6 and found["worst"] <= 30


def test_stored_trees_predict_what_scikit_learns_own_do():
    rng = np.random.default_rng(0)
    x, other = rng.normal(size=(2, 300, 4)).astype("f4")
    booster = GradientBoostingRegressor(n_estimators=20, max_depth=3, subsample=0.5)
    ensemble = AdaBoostRegressor(booster, n_estimators=4, random_state=0).fit(x, np.sin(x).sum(axis=1))
    stored = ml_paper.ensemble_arrays(ensemble, 0)
    assert ml_paper.ensemble_predict(stored, 0, other) == pytest.approx(ensemble.predict(other))


def test_real_organs_agree_with_a_peer(data):
    for region, rows in groupby(studies.read_rows(data / "lu177/snmmi_patient_a.csv", ","), lambda row: row["region"]):
        if region.startswith(("Kidney", "Liver", "Spleen")):
            rows = list(rows)
            table = {"time [h]": studies.column(rows, "time_h"), "organ [MBq]": studies.column(rows, "activity_MBq")}
            found = tracermap.tia(table, nuclide="Lu-177", activity="7210.4MBq").table[0]["tia_mbq_h"]
            assert found == pytest.approx(float(rows[0]["peer_TIA_MBq_h"]), rel=0.08)


def test_real_kidneys_agree_with_a_refit_of_the_published_model(data):
    rows = studies.read_rows(data / "lu177/devasia2021_kidneys.csv", ",")
    kidneys = [list(each) for _, each in groupby(rows, lambda row: (row["patient"], row["kidney"]))]
    complete = [each for each in kidneys if len(each) == 4 and each[0]["patient"] != "3"]
    assert complete
    for rows in complete:
        hours, mbq = studies.column(rows, "time_h"), studies.column(rows, "activity_MBq")
        start = [mbq.max(), float(rows[0]["published_ke_per_h"]), float(rows[0]["published_ka_per_h"])]
        c, ke, ka = curve_fit(
            lambda t, c, e, a: c * (np.exp(-e * t) - np.exp(-a * t)),
            hours,
            mbq,
            start,
            np.sqrt(mbq),
            bounds=(0, [1e4, 1, 10]),
        )[0]
        found = tracermap.tia({"time [h]": hours, "kidney [MBq]": mbq}, nuclide="Lu-177").table[0]["tia_mbq_h"]
        assert found == pytest.approx(c * (1 / ke - 1 / ka), rel=0.08)


@pytest.mark.parametrize(
    ("nuclide", "hours", "half_life", "tolerance"),
    [("Y-90", 2, 64.1, 0.01), ("I-131", 168, 130, 0.1), ("Lu-177", 96, 55, 0.1)],
)
def test_one_reading_of_an_organ_that_holds_most_of_the_activity(nuclide, hours, half_life, tolerance):
    row = tracermap.tia(
        {"time [h]": [hours], "liver [FIA]": [0.8 * 0.5 ** (hours / half_life)]}, nuclide=nuclide
    ).table[0]
    assert row["tiac_h"] == pytest.approx(0.8 * half_life / LN2, rel=tolerance)


def test_a_reading_at_injection_alone_has_a_wide_deviation():
    row = organ([0.02], [0.0])
    assert row["tiac_sd_h"] > 0.4 * row["tiac_h"] > 0
