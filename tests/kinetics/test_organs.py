"""Organs that differ in blood volume and delay, trapped tracers, and what a curve may borrow from others."""

import nibabel
import numpy as np
import pytest
from scipy import ndimage

import tracermap
from tests import studies
from tracermap.kinetics import Status
from tracermap.pipelines.demo import phantoms

ENDS = np.cumsum(np.repeat([5, 10, 30, 60, 180, 300, 600], [12, 6, 4, 4, 4, 6, 4]))
SECONDS = np.column_stack([np.r_[0, ENDS[:-1]], ENDS])
REVERSIBLE = {  # K1 to k4, the delay in seconds, and the blood volume
    "brain": ((0.2, 0.12, 0.05, 0.03), 3, 0.04),
    "liver": ((0.7, 0.6, 0.01, 0.04), 16, 0.02),
    "lung": ((0.035, 0.25, 0.01, 0.03), -7, 0.16),
    "kidney": ((0.8, 0.7, 0.01, 0.03), 0, 0.13),
    "muscle": ((0.03, 0.15, 0.02, 0.03), 21, 0.01),
}
TRAPPED = {
    "brain": ((0.11, 0.14, 0.07, 0), 3, 0.04),
    "liver": ((0.6, 0.7, 0.005, 0), 16, 0.02),
    "lung": ((0.03, 0.24, 0.008, 0), -7, 0.16),
    "tumour": ((0.28, 0.45, 0.09, 0), 7, 0.07),
    "muscle": ((0.035, 0.22, 0.02, 0), 21, 0.01),
}
AORTA = {"aorta": ((0, 1, 0, 0), -2, 1)}


def curves_of(organs, noise=0.0, seed=0):
    exact = np.hstack([phantoms.frame_curves(np.array([k]), SECONDS, *blood) for k, *blood in organs.values()])
    return exact * np.random.default_rng(seed).normal(1, noise, exact.T.shape).T


def truth(organs):
    (k1, k2, k3, k4), delay, volume = (np.array(each).T for each in zip(*organs.values(), strict=True))
    dv = k1 / k2 * (1 + k3 / np.where(k4 > 0, k4, np.nan))
    return {"k1": k1, "dv": dv, "ki": (1 - volume) * k1 * k3 / (k2 + k3), "delay_s": delay, "vb": volume}


def fitted(curves, seconds=SECONDS, **options):
    rows = tracermap.pet(studies.curve_table(curves, seconds), blood=phantoms.blood_table(), **options).table
    return {name: studies.column(rows, name) for name in rows[0] if name not in ("region", "status_text")}


def mapped(voxels, side=None, **options):
    image = nibabel.Nifti1Image(
        voxels.astype("f4"), np.diag([3, 3, 3, 1]), extra=studies.sidecar(SECONDS) | (side or {})
    )
    result = tracermap.pet(image, **{"blood": phantoms.blood_table(), "motion": "off", **options})
    return {name: each.get_fdata() for name, each in result.maps.items()}


def blocks(organs, noise=0.04):
    exact = np.broadcast_to(
        np.repeat(curves_of(organs).T, 6, axis=0)[:, None, None], (6 * len(organs), 8, 8, len(ENDS))
    )
    return exact * np.random.default_rng(0).normal(1, noise, exact.shape)


def medians(volume):
    return np.median(volume.reshape(-1, 6 * 64), axis=1)


@pytest.mark.parametrize("method", ["pooled", "2tcm"])
def test_each_region_has_its_own_delay_and_blood_volume(method):
    found, true = fitted(curves_of(REVERSIBLE, 0.005), method=method), truth(REVERSIBLE)
    assert found["delay_s"] == pytest.approx(true["delay_s"], abs=1)
    assert found["vb"] == pytest.approx(true["vb"], abs=0.013)
    assert found["k1"] == pytest.approx(true["k1"], rel=0.08)
    assert found["dv"] == pytest.approx(true["dv"], rel=0.06)


@pytest.mark.parametrize("method", ["pooled", "2tcm"])
def test_each_voxel_has_its_own_delay_and_blood_volume(method):
    maps, true = mapped(blocks(REVERSIBLE), method=method), truth(REVERSIBLE)
    assert medians(maps["delay_s"]) == pytest.approx(true["delay_s"], abs=2)
    assert medians(maps["vb"]) == pytest.approx(true["vb"], abs=0.025)
    assert medians(maps["k1"]) == pytest.approx(true["k1"], rel=0.15)
    assert np.nanmean(maps["dv"][:6]) == pytest.approx(true["dv"][0], rel=0.04)


@pytest.mark.parametrize("method", ["pooled", "1tcm", "2tcm"])
@pytest.mark.parametrize("others", [REVERSIBLE | AORTA, TRAPPED], ids=["organs", "trapping organs"])
def test_unrelated_columns_do_not_move_a_region(method, others):
    brain = curves_of({"brain": REVERSIBLE["brain"]}, 0.01, seed=5)
    among = np.hstack([brain, curves_of(others, 0.01)[:, 1:]])
    assert fitted(among, method=method)["dv"][0] == pytest.approx(fitted(brain, method=method)["dv"][0], rel=0.01)


def test_a_vessel_has_a_blood_volume_but_no_dv():
    found = fitted(curves_of(REVERSIBLE | AORTA, 0.005))
    assert found["vb"][-1] > 0.9 and np.isnan(found["dv"][-1]) and Status.NO_SIGNAL not in found["status"]


@pytest.mark.parametrize(("binding", "name"), [("auto", "dv"), ("irreversible", "ki")])
def test_empty_and_negative_columns_have_no_signal_and_stop_nothing(binding, name):
    found = fitted(curves_of(REVERSIBLE, 0.01)[:, :1] * [1, 0, -1], binding=binding)
    assert found["status"].tolist() == [0, Status.NO_SIGNAL, Status.NO_SIGNAL]
    assert np.isfinite(found[name]).tolist() == [True, False, False]


def test_a_quantity_that_only_some_columns_have_is_missing_in_the_others():
    curves = np.hstack([curves_of(REVERSIBLE, 0.01), 0.1 * curves_of(TRAPPED, 0.01)[:, :1]])
    curves[30, 0] = np.nan  # so that the brain is fitted apart from the bone
    found = fitted(curves)
    assert np.isfinite(found["ki"]).tolist() == [False] * 5 + [True] and np.isfinite(found["dv"][:5]).all()


def test_unrelated_columns_do_not_move_a_dvr():
    brain = curves_of({"reference": ((0.2, 0.12, 0.02, 0.03), 3, 0.04), "target": REVERSIBLE["brain"]}, 0.01)
    for curves in (brain, np.hstack([brain, curves_of(REVERSIBLE | AORTA, 0.01)[:, 1:]])):
        assert tracermap.pet(studies.curve_table(curves, SECONDS), reference="r0").table[1]["dvr"] == pytest.approx(
            1.6, rel=0.02
        )


def test_a_trapped_tracer_is_recognised_in_a_table():
    found, true = fitted(curves_of(TRAPPED, 0.01)), truth(TRAPPED)
    assert "dv" not in found and not found["status"].any()
    assert found["ki"] == pytest.approx(true["ki"], rel=0.08) and found["k1"] == pytest.approx(true["k1"], rel=0.1)
    assert np.all(np.abs(found["ki"] - true["ki"]) < 3 * found["ki_sd"])


def test_a_trapped_tracer_is_recognised_in_an_image():
    maps, true = mapped(blocks(TRAPPED)), truth(TRAPPED)
    assert "dv" not in maps and medians(maps["ki"]) == pytest.approx(true["ki"], rel=0.08, abs=1.3e-4)
    assert medians(maps["k1"]) == pytest.approx(true["k1"], rel=0.15)
    assert np.mean(np.abs(maps["ki"] - np.repeat(true["ki"], 6)[:, None, None]) < 2 * maps["ki_sd"]) > 0.88


def test_a_bladder_is_not_called_fitted():
    urine = phantoms.frame_curves(np.array([[0.1, 0, 0, 0]]), SECONDS, 150)
    assert fitted(np.hstack([curves_of(TRAPPED), urine]))["status"].tolist() == [0] * 5 + [Status.POOR_FIT]


def test_the_tracers_name_decides_and_the_option_overrides_it():
    voxels, fdg = blocks({"liver": REVERSIBLE["liver"]}), {"TracerName": "[18F]FDG"}
    assert "dv" in mapped(voxels) and "ki" in mapped(voxels, fdg) and "dv" in mapped(voxels, fdg, binding="reversible")
    with pytest.raises(tracermap.InputError, match="needs blood"):
        mapped(voxels, fdg, blood=None, reference=np.indices(voxels.shape[:3])[0] < 3)


def test_a_short_settled_scan_keeps_its_flow():
    seconds, water = SECONDS[SECONDS[:, 1] <= 360], np.array([[0.55, 0.6, 0, 0], [0.2, 0.24, 0, 0]])
    found = fitted(phantoms.frame_curves(water, seconds, 5, 0.04), seconds)
    assert found["k1"] == pytest.approx(water[:, 0], rel=0.05)


def test_a_scan_that_missed_the_bolus_has_ki_but_claims_no_k1_or_delay():
    late = SECONDS[:, 0] >= 1200
    found = fitted(curves_of(TRAPPED)[late, :1], SECONDS[late], binding="irreversible")
    assert found["ki"] == pytest.approx(truth(TRAPPED)["ki"][:1], rel=0.05)
    assert np.isnan([found["k1"], found["vb"], found["delay_s"]]).all()


def test_fixing_k4_at_zero_gives_ki_in_place_of_dv():
    found, true = fitted(curves_of(TRAPPED), method="2tcm", fix="k4=0/min"), truth(TRAPPED)
    assert "dv" not in found and not found["k4"].any() and found["ki"] == pytest.approx(true["ki"], rel=0.02)
    assert medians(mapped(blocks(TRAPPED), method="2tcm", fix="k4=0/min")["ki"]) == pytest.approx(true["ki"], rel=0.08)


@pytest.mark.parametrize("fix", [["k4=1.8/h"], ["K1=0.2/min"], ["k2=0.12/min", "k3=0.05/min", "k4=0.03/min"]])
def test_true_fixed_constants_leave_the_others_true(fix):
    found = fitted(curves_of(REVERSIBLE)[:, :1], method="2tcm", fix=fix)
    assert [found[name][0] for name in ("k1", "k2", "k3", "k4")] == pytest.approx(REVERSIBLE["brain"][0], rel=0.03)


@pytest.mark.parametrize(
    ("fix", "cause"),
    [("k3=0/min", "no k3"), ("k2=0/min", "cannot be"), ("vb=0.05", "NAME=VALUE"), (["k2=0.1/min"] * 2, "twice")],
)
def test_a_constant_that_cannot_be_fixed_is_refused(fix, cause):
    with pytest.raises(tracermap.InputError, match=cause):
        fitted(curves_of(REVERSIBLE), method="1tcm", fix=fix)


def test_faint_foci_keep_their_contrast():
    place = np.indices((30, 30, 30)) % 10 - 4.5
    share = ndimage.gaussian_filter(1.0 * (np.sum(place**2, axis=0) < 3.5), 0.7)
    around, focus = curves_of({name: ((0.3, k2, 0, 0), 3, 0.04) for name, k2 in (("a", 0.02), ("b", 0.03))}).T
    exact = around + share[..., None] * (focus - around)
    noise = np.random.default_rng(0).normal(size=exact.shape) * np.sqrt(exact * around.max() / np.diff(SECONDS)[:, 0])
    dv = mapped(exact + 2 * noise)["dv"]
    kept = (dv[share > 0.4].mean() / dv[share < 0.002].mean() - 1) / (share[share > 0.4].mean() * (2 / 3 - 1))
    assert 0.85 < kept < 1.2


def test_an_error_of_the_input_moves_a_noisy_map_no_more_than_a_clean_one():
    blood = phantoms.blood_table()
    blood["plasma_radioactivity [kBq/mL]"] *= 1 + 0.25 * np.sin(2.5 * np.log1p(blood["time [s]"] / 60))
    clean, noisy = (mapped(blocks({"brain": REVERSIBLE["brain"]}, noise), blood=blood)["dv"] for noise in (0.002, 0.2))
    assert np.nanmean(noisy) == pytest.approx(np.nanmean(clean), rel=0.05)
