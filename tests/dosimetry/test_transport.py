"""Monte Carlo dose, against closed forms, published figures and Geant4."""

from dataclasses import replace

import nibabel
import numpy as np
import pytest
from scipy import ndimage

import tracermap
from tests import studies
from tracermap.dosimetry import nuclear_data
from tracermap.dosimetry.dose.transport import interactions
from tracermap.dosimetry.dose.transport.photons import score_photons
from tracermap.imaging.nuclides import NUCLIDES
from tracermap.pipelines.dose import monte_carlo, transport
from tracermap.pipelines.dose.tissue import is_lung

GRAY_PER_KEV = 3.6e9 * 1.602176634e-13
"""From 1 MBq·h in a gram."""


@pytest.fixture(autouse=True)
def few_histories(monkeypatch):
    monkeypatch.setattr(transport, "_HISTORIES", 20_000)
    monkeypatch.setattr(monte_carlo, "_MOST_EFFORT", 1)


def image(values, mm):
    return nibabel.Nifti1Image(np.asarray(values, "f4"), np.diag([*np.broadcast_to(mm, 3), 1]))


def dose_of(tia, nuclide, mm, hounsfield=None, **options):
    ct = None if hounsfield is None else image(hounsfield, mm)
    return tracermap.dose(image(tia, mm), ct=ct, nuclide=nuclide, units="MBq*h/mL", no_report=True, **options)


def gray(*arguments, **options):
    return dose_of(*arguments, **options).maps["dose"].get_fdata()


def patchy(shape, seed):
    """Hounsfield units of lung, water and bone, and their densities."""
    kinds = np.digitize(ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=shape), 1.5), [-0.04, 0.05])
    return np.array([-740, 0, 1500])[kinds], np.array([0.26, 1, 1.92])[kinds]


def test_the_readers_half_lives_are_icrp_107s():
    for nuclide in NUCLIDES:
        assert nuclide.half_life / 3600 == pytest.approx(nuclear_data.half_life_h(nuclide.name), rel=1e-3)


def test_chains_end_at_long_lived_daughters():
    assert all(list(nuclear_data.chain(name)) == [name] for name in nuclear_data.WITHOUT_DAUGHTERS)
    for name, daughters in nuclear_data.THERAPY_CHAINS.items():
        assert nuclear_data.chain(name) == pytest.approx({name: 1, **daughters}, abs=1e-3)
    assert nuclear_data.emissions("Ra-224").daughters[:3] == ("Rn-220", "Po-216", "Pb-212")


@pytest.mark.parametrize(("nuclide", "mev"), [("Ac-225", 27.5), ("Ra-223", 26.4), ("Pb-212", 7.8)])
def test_the_alphas_of_a_chain_stay_in_their_voxel(nuclide, mev):
    tia = np.zeros((5, 5, 5))
    tia[2, 2, 2] = 1
    plain, weighted = (gray(tia, nuclide, 4, rbe=rbe) for rbe in (1, 3))
    assert weighted - plain == pytest.approx(tia * 2 * 1019 * mev * GRAY_PER_KEV / 1.04, rel=0.01, abs=1e-3)


def test_coefficients_and_ranges_are_nists():
    table = interactions.photon_coefficients()[np.searchsorted(interactions.PHOTON_KEV, [100, 500, 2000]), :, 0]
    assert table[:, interactions.TOTAL] == pytest.approx([0.1654, 0.0966, 0.0494], rel=0.025)
    assert table[:, interactions.ABSORPTION] == pytest.approx([0.02546, 0.03299, 0.02608], rel=0.015)
    ranges = np.interp([100, 1000, 2000], interactions.ELECTRON_KEV, interactions.electron_paths()[0])
    assert ranges == pytest.approx([0.01431, 0.4367, 0.9785], rel=0.015)


def test_unscattered_photons_fall_off_by_attenuation_and_the_inverse_square():
    """In a pure absorber of 0.2 cm²/g, the shell from a to b takes exp(-0.2a) - exp(-0.2b) of the energy."""
    shape, mu = (41, 41, 41), np.zeros((1, 4, 2))
    mu[0, [interactions.TOTAL, interactions.ABSORPTION]] = 0.2
    activity, tissue, kerma = np.zeros(shape, "f4"), np.zeros((*shape, 2), "f4"), np.zeros((*shape, 2), "f4")
    activity[20, 20, 20], tissue[..., 0] = 1, 1
    geometry = np.zeros(3, int), np.full(3, 0.5), np.array([-2, -1, 1e6, 2e6])
    line, rates = np.array([[100.0, 1, 0]]), np.array([1e5, 0])
    score_photons(kerma, activity, np.zeros((0, 0, 0, 0), "f4"), tissue, *geometry, line, mu, rates, np.uint64(1))
    radius = 0.5 * np.linalg.norm(np.indices(shape) - 20, axis=0)
    for near, far in ((2, 4), (4, 7), (7, 10)):
        shell = (radius >= near) & (radius < far)
        expected = 100 * 0.2 * np.exp(-0.2 * radius[shell]) / (4 * np.pi * radius[shell] ** 2) * 0.125
        assert kerma[shell, 0].sum() == pytest.approx(expected.sum(), rel=0.02)


@pytest.mark.parametrize(("nuclide", "kev"), [("I-131", 574.6), ("Lu-177", 183.0), ("Ho-166", 726.4), ("F-18", 1230.2)])
def test_a_large_medium_is_in_equilibrium(nuclide, kev, monkeypatch):
    monkeypatch.setattr(transport, "_HISTORIES", 60_000)
    assert gray(np.ones((16, 16, 16)), nuclide, 150)[5:11, 5:11, 5:11].mean() == pytest.approx(
        kev * GRAY_PER_KEV / 1.04, rel=0.015
    )


@pytest.mark.parametrize(("nuclide", "kev", "mm"), [("Y-90", 933.1, (2, 2.5, 3)), ("I-131", 574.6, 60)])
def test_energy_is_conserved_in_mixed_tissue(nuclide, kev, mm):
    (hounsfield, density), tia = patchy((32, 32, 32), 2), np.zeros((32, 32, 32))
    tia[13:19, 13:19, 13:19] = np.random.default_rng(3).lognormal(0, 2, (6, 6, 6))
    energy = np.sum(gray(tia, nuclide, mm, hounsfield) * density)
    assert energy == pytest.approx(tia.sum() * kev * GRAY_PER_KEV, rel=0.015)


def test_coarser_scales_give_the_photon_dose_of_the_voxels_themselves(monkeypatch):
    (hounsfield, _), tia = patchy((40, 40, 40), 4), np.zeros((40, 40, 40))
    tia[20, 17, 21] = 1
    on_scales = gray(tia, "I-131", 2, hounsfield)
    monkeypatch.setattr("tracermap.dosimetry.dose.transport.scales._COARSE_CM", 0)
    direct, shells = gray(tia, "I-131", 2, hounsfield), (ndimage.distance_transform_edt(tia == 0) // 3).astype(int)
    assert ndimage.mean(on_scales, shells, range(7)) == pytest.approx(ndimage.mean(direct, shells, range(7)), rel=0.02)


def test_the_result_does_not_depend_on_workers_or_memory(monkeypatch):
    (hounsfield, _), tia = patchy((50, 45, 37), 5), np.random.default_rng(5).exponential(size=(50, 45, 37))
    whole = dose_of(tia, "Re-188", 6, hounsfield, workers=1)
    monkeypatch.setattr("tracermap.pipelines.dose.tiles._TASK_BYTES", 300)
    tiled = dose_of(tia, "Re-188", 6, hounsfield, workers=2, memory="400MB")
    for name in ("dose", "dose_sd"):
        np.testing.assert_array_equal(whole.maps[name].get_fdata(), tiled.maps[name].get_fdata())


def test_the_noise_is_met_in_cold_tissue_around_a_large_source(monkeypatch):
    monkeypatch.setattr(monte_carlo, "_MOST_EFFORT", 12)
    radius = np.linalg.norm(np.indices((48, 48, 48)) - 23.5, axis=0)
    tia = (radius < 12) + 30.0 * (radius < 2)
    one, other = (gray(tia, "I-131", 5, seed=seed) for seed in (1, 2))
    hot, around = one > 0.1 * one.max(), (radius > 13) & (radius < 20)
    assert np.std(other[hot] / one[hot]) < 0.02 * np.sqrt(2) and np.std(other[around] / one[around]) < 0.05 * np.sqrt(2)


def test_the_deviation_is_the_scatter_between_seeds():
    (hounsfield, _), tia = patchy((24, 24, 24), 6), np.pad(np.ones((8, 8, 8)), 8)
    one, other = (dose_of(tia, "I-131", 4, hounsfield, seed=seed).maps for seed in (1, 2))
    dose, deviation = one["dose"].get_fdata(), one["dose_sd"].get_fdata()
    scatter = np.std((other["dose"].get_fdata() - dose) / dose) / np.sqrt(2)
    assert np.sqrt(np.mean((deviation / dose) ** 2)) == pytest.approx(scatter, rel=0.15)


def test_air_gets_no_dose_and_beyond_the_ct_is_soft_tissue():
    hounsfield = np.full((12, 12, 6), -500.0)
    hounsfield[:2] = -1000
    result = dose_of(np.ones((12, 12, 12)), "Lu-177", 8, hounsfield)
    dose = result.maps["dose"].get_fdata()
    assert not dose[:2, :, :6].any() and result.table[0]["d98_gy"] > 0
    assert dose[4:10, 2:10, 1:5].mean() / dose[4:10, 2:10, 7:11].mean() == pytest.approx(1.04 / 0.5, rel=0.03)
    assert "Beyond the CT" in result.summary()


def test_without_a_ct_a_lung_has_lungs_density(tmp_path):
    labels = np.zeros((14, 14, 14), "u1")
    labels[:7], labels[3:5, 5:9, 5:9] = 1, 2
    nibabel.save(image(labels, 10), tmp_path / "regions.nii")
    (tmp_path / "regions.tsv").write_text("index\tname\n1\tLung_L\n2\tlung lesion\n")
    result = dose_of(np.ones(labels.shape), "Lu-177", 10, regions=tmp_path / "regions.nii")
    expected = 147.9 * GRAY_PER_KEV / np.array([0.26, 1.04])
    doses, photons = (np.array(studies.column(result.table, name)) for name in ("mean_dose_gy", "photon_share"))
    assert doses * (1 - photons) == pytest.approx(expected, rel=0.04)
    assert "named as lung" in result.summary()
    assert all(
        map(is_lung, ["lungs", "LeftLung", "lung_upper_lobe_left", "Lunge re", "Lungs-GTV", "Lung_R minus PTV_1"])
    )
    assert not any(map(is_lung, ["lesion_lung_25mm", "GTV lung", "lung met 2", "plunger", "lung_vessels"]))


def test_the_corrected_dose_counts_each_decay_once_and_has_the_fits_deviation():
    """A blurred Y-90 sphere, given its true TIAc, has the dose of the sharp one."""
    sphere = np.linalg.norm(np.indices((24, 24, 24)) - 11.5, axis=0) < 3
    sharp = 2.0 + 100 * sphere
    scans = [image(1e6 * ndimage.gaussian_filter(sharp, 1.5) * np.log(2) / 50 * 0.5 ** (t / 50), 4) for t in (24, 96)]
    facts = studies.SCANS | {"nuclide": "Y-90"}
    tia = tracermap.tia(scans, times="24h,96h", method="mono", register="off", regions=sphere, **facts)
    true, row = 102 * sphere.sum() * 0.064 / 7400, tia.table[0]
    row = row | {"tiac_sd_h": 0.1 * row["tiac_h"], "tiac_pvc_h": true, "tiac_pvc_sd_h": 0.2 * true}
    (found,) = tracermap.dose(replace(tia, table=[row])).table
    assert found["mean_dose_pvc_gy"] == pytest.approx(gray(sharp, "Y-90", 4)[sphere].mean(), rel=0.015)
    assert found["mean_dose_gy"] < 0.6 * found["mean_dose_pvc_gy"]
    assert found["mean_dose_sd_gy"] / found["mean_dose_gy"] == pytest.approx(0.1, rel=0.02)
    assert found["mean_dose_pvc_sd_gy"] / found["mean_dose_pvc_gy"] == pytest.approx(
        np.hypot(0.2, 1.5 / 12.8), rel=0.02
    )


@pytest.mark.parametrize("case", ["blocks-I-131", "blocks-Y-90", "point-Lu-177"])
def test_region_means_are_geant4s(data, case):
    folder = data / "transport" / case
    files = {name: folder / f"{name}.nii.gz" for name in ("ct", "regions")}
    result = tracermap.dose(folder / "tia.nii.gz", nuclide=case.partition("-")[2], units="MBq*h/mL", **files)
    truth, labels = (nibabel.load(folder / f"{name}.nii.gz").get_fdata() for name in ("truth_dose", "regions"))
    for label, row in enumerate(result.table, start=1):
        tolerance = 0.03 if row["region"].startswith("source") else 0.08
        assert row["mean_dose_gy"] == pytest.approx(truth[labels == label].mean(), rel=tolerance)
