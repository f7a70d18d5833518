"""Stated deviations against the scatter over realisations of the noise."""

import nibabel
import numpy as np
import pytest

import tracermap
from tests import studies
from tracermap import kinetics
from tracermap.kinetics.voxelwise import WithDeviations
from tracermap.pipelines.demo import phantoms

SECONDS = studies.frame_seconds()
FRAMES = kinetics.Frames(*(SECONDS.T / 60), decay_rate=np.log(2) / 20.4)
RATES = np.array([[0.3, 0.15, 0, 1], [0.3, 0.15, 0.06, 0.06], [0.25, 0.12, 0.1, 0.05], [0.1, 0.15, 0.06, 1e-9]])
REFERENCE, TARGET, HIGH, TRAPPED = phantoms.frame_curves(RATES, SECONDS).T / 1000
TIME, PLASMA, BLOOD, PARENT = phantoms.blood_table().values()
EXACT = kinetics.arterial_input(TIME / 60, PLASMA, parent_fraction=PARENT)


def noisy(curve, last, count, rng):
    """Copies (frames, count) with counting noise, which is the share `last` of the last frame."""
    sd = np.sqrt(np.maximum(curve, 0.05 * curve.max()) * np.exp(FRAMES.decay_rate * FRAMES.mid) / FRAMES.duration)
    return rng.normal(curve, last * curve[-1] * sd / sd[-1], (count, len(curve))).T


def noisy_blood(rng):
    plasma, blood, parent = np.array([PLASMA, BLOOD, PARENT]) * rng.normal(1, 0.04, (3, len(TIME)))
    parent = np.where(np.isin(TIME / 60, (1, 3, 5, 10, 20, 30, 50, 70, 90)), parent, np.nan)
    return dict(zip(phantoms.blood_table(), (TIME, plasma, blood, parent), strict=True))


def sd_over_scatter(fits, name):
    values, deviations = (np.concatenate([fit.values[key] for fit in fits]) for key in (name, f"{name}_sd"))
    return np.sqrt(np.mean(deviations**2)) / values.std(ddof=1)


@pytest.mark.parametrize("method", ["logan", "ma0", "ma1", "guo", "patlak"])
def test_regions_with_blood(method):
    curves = noisy(TRAPPED if method == "patlak" else TARGET, 0.03, 300, np.random.default_rng(0))
    fit = kinetics.fit(curves, FRAMES, EXACT, method, t_star=30)
    assert 0.85 < sd_over_scatter([fit], fit.model.outputs[0].name) < 1.2


@pytest.mark.parametrize("reference_noise", [0, 0.05])
@pytest.mark.parametrize(
    ("method", "options"),
    [("mrtm2", {"t_star": 30, "k2_ref": 0.15}), ("srtm", {}), ("srtm2", {"k2_ref": 0.15}), ("suvr", {})],
)
def test_regions_with_a_reference(method, options, reference_noise):
    rng = np.random.default_rng(0)
    inputs = [kinetics.reference_input(FRAMES, curve) for curve in noisy(REFERENCE, reference_noise, 30, rng).T]
    fits = [kinetics.fit(noisy(TARGET, 0.03, 5, rng), FRAMES, each, method, **options) for each in inputs]
    assert 0.75 < sd_over_scatter(fits, fits[0].model.outputs[0].name) < 1.33


def test_exact_data_have_next_to_no_deviation():
    values = kinetics.fit(np.c_[REFERENCE, TARGET, HIGH], FRAMES, EXACT, "logan", t_star=30).values
    assert np.all(values["dv_sd"] < 0.002 * values["dv"]) and max(EXACT.relative_sd.values()) < 1e-4


def test_the_bloods_noise():
    rng = np.random.default_rng(0)
    samples = [noisy_blood(rng).values() for _ in range(150)]
    inputs = [kinetics.arterial_input(t / 60, p, whole_blood=b, parent_fraction=f) for t, p, b, f in samples]
    for method, curve, name in [("ma1", TARGET, "dv"), ("patlak", TRAPPED, "ki"), ("1tcm", REFERENCE, "k1")]:
        fits = [kinetics.fit(curve, FRAMES, given, method, delay=0, blood_volume=0) for given in inputs]
        assert 0.75 < sd_over_scatter(fits, name) < 1.33


def image_of(curves):
    voxels = (1000 * curves.T).reshape(-1, 10, 10, len(SECONDS)).astype("f4")
    return nibabel.Nifti1Image(voxels, np.diag([3, 3, 3, 1]), extra=studies.sidecar(SECONDS))


def test_the_bloods_noise_is_in_dv_and_cancels_in_dvr():
    image, reference = image_of(np.repeat(np.c_[REFERENCE, TARGET], 100, axis=1)), np.zeros((2, 10, 10), bool)
    reference[0] = True
    result = tracermap.pet(image, blood=noisy_blood(np.random.default_rng(0)), reference=reference, method="ma1")
    for values in (result.table[0], {name: each.get_fdata()[1, 5, 5] for name, each in result.maps.items()}):
        assert values["dv_sd"] / values["dv"] > 0.008 and values["dvr_sd"] / values["dvr"] < 0.003


@pytest.mark.parametrize("method", ["logan", "ma1", "patlak", "1tcm", "srtm", "srtm2", "suvr"])
def test_maps_cover_the_noise_free_result(method):
    rng, exact = np.random.default_rng(0), np.repeat(np.c_[REFERENCE, TARGET, HIGH], 400, axis=1)
    curves = np.hstack([REFERENCE[:, None] + np.zeros(400), *(noisy(c, 0.15, 400, rng) for c in (TARGET, HIGH))])
    given = {"blood": phantoms.blood_table()}
    if method.startswith("s"):
        given = {"reference": np.arange(1200).reshape(12, 10, 10) < 400}
    given |= {"logan": {"t_star": "30min"}, "srtm2": {"k2_ref": "0.15/min"}}.get(method, {})
    found, truth = (tracermap.pet(image_of(c), method=method, motion="off", **given) for c in (curves, exact))
    name = found.quantity.name
    error = np.abs(found.maps[name].get_fdata() - truth.maps[name].get_fdata())
    assert 0.88 < np.mean((error < 2 * found.maps[f"{name}_sd"].get_fdata())[4:]) < 0.99


class LateShare(kinetics.PetModel):
    """A plug-in without `predict`, whose quantity does not grow with the curve."""

    title = summary = "Late share"
    outputs = (kinetics.Quantity("share", "1", "Share"),)

    def fit(self, curves):
        return kinetics.Fit.of({"share": curves.values[-3:].sum(axis=0) / (FRAMES.duration @ curves.values)})


def test_a_plug_ins_ratio_in_bright_and_dim_voxels():
    curves = kinetics.Curves(noisy(TARGET, 0.1, 1000, np.random.default_rng(0)) * np.repeat([1, 5], 500), FRAMES)
    values = WithDeviations(LateShare(kinetics.PetStudy([curves], EXACT))).fit(curves).values
    ratios = values["share_sd"].reshape(2, -1).mean(axis=1) / values["share"].std()
    assert ratios == pytest.approx(1, abs=0.1)
