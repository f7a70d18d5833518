import nibabel
import numpy as np
import pytest

import tracermap
from tests import studies
from tests.studies import LN2

HOURS, HALF_LIFE = np.array([24.0, 96]), 50
REPAIR = {"alpha_beta": "2.6Gy", "repair_half_time": "2.8h"}
GRAY_PER_MBQ_H_PER_ML = 3.6e9 * 147.9e3 * 1.602176634e-19 / 1.04e-3


def tia_of(tia, spacing=(4, 4, 4), nuclide="Lu-177"):
    """A result whose map is `tia`, in MBq·h/mL."""
    scans = [
        nibabel.Nifti1Image(1e6 * tia * LN2 / HALF_LIFE * 0.5 ** (t / HALF_LIFE), np.diag([*spacing, 1])) for t in HOURS
    ]
    return tracermap.tia(scans, times="24h,96h", method="mono", register="off", **studies.SCANS | {"nuclide": nuclide})


def point(size=41):
    tia = np.zeros((size,) * 3)
    tia[(size // 2,) * 3] = 1
    return tia


@pytest.fixture
def kernel(tmp_path):
    """In mGy/(MBq·s), lopsided so that a flip shows, and holding about the energy of Lu-177's electrons."""
    values = 0.1 / (1 + 30 * np.sum((np.indices((9, 9, 9)) - 4) ** 2, axis=0)) * np.linspace(0.5, 1.5, 9)[:, None, None]
    nibabel.save(nibabel.Nifti1Image(values, np.diag([4, 4, 4, 1])), tmp_path / "kernel.nii.gz")
    return {"kernel": tmp_path / "kernel.nii.gz", "kernel_units": "mGy/(MBq*s)"}


def per_unit_tia(path):
    """Gy for 1 MBq·h/mL in one of the kernel's voxels."""
    image = nibabel.load(path)
    return image.get_fdata() * 3.6 * np.prod(image.header.get_zooms()) / 1000


@pytest.mark.parametrize(("nuclide", "kev"), [("Lu-177", 147.9), ("I-131", 191.9), ("Y-90", 933.1)])
def test_local_deposition_conserves_energy(nuclide, kev):
    tia = np.random.default_rng(0).uniform(10, 50, (8, 9, 10))
    result = tracermap.dose(tia_of(tia, nuclide=nuclide), method="local")
    assert result.maps["dose"].get_fdata() == pytest.approx(tia * GRAY_PER_MBQ_H_PER_ML * kev / 147.9, rel=1e-3)
    assert "photons are left out" in " ".join(result.record.methods)


def test_regional_figures_histogram_and_bed():
    tia = np.linspace(10, 110, 1000).reshape(10, 10, 10)
    result = tracermap.dose(tia_of(tia), method="local", regions=np.ones(tia.shape, bool), **REPAIR)
    row, mean = result.table[0], 60 * GRAY_PER_MBQ_H_PER_ML
    expected = {
        "volume_ml": 64,
        "mean_dose_gy": mean,
        "gy_per_gbq": mean / 7.4,
        "d98_gy": mean / 5,
        "d50_gy": mean,
        "d2_gy": mean * 1.8,
    }
    expected["bed_gy"] = mean * (1 + mean / 2.6 * 2.8 / (2.8 + HALF_LIFE))
    assert {name: row[name] for name in expected} == pytest.approx(expected, rel=2e-3)
    levels, percent = np.array([list(each.values()) for each in result.tables["dvh"]]).T
    assert percent == pytest.approx(np.clip(110 - levels / GRAY_PER_MBQ_H_PER_ML, 0, 100), abs=0.3)


def test_a_point_source_returns_the_kernel(kernel):
    dose = tracermap.dose(tia_of(point()), **kernel).maps["dose"].get_fdata()
    assert dose[16:25, 16:25, 16:25] == pytest.approx(per_unit_tia(kernel["kernel"]), rel=3e-3)


@pytest.mark.parametrize("spacing", [(2, 2, 2), (3, 5, 9)])
def test_a_kernel_keeps_its_energy_on_any_grid(kernel, spacing):
    dose = tracermap.dose(tia_of(point(), spacing), **kernel).maps["dose"].get_fdata()
    assert dose.sum() == pytest.approx(per_unit_tia(kernel["kernel"]).sum(), rel=2e-3)


def test_the_public_kernel(data):
    path, size = data / "lu177/kernel/soft_tissue.nii.gz", (4.7952,) * 3
    options, kernel = {"kernel": path, "kernel_units": "mGy/(MBq*s)"}, per_unit_tia(path)
    half = len(kernel) // 2
    dose = tracermap.dose(tia_of(point(len(kernel)), size), **options).maps["dose"].get_fdata()
    assert dose == pytest.approx(kernel, rel=3e-3, abs=1e-6 * kernel.max())
    reach = int(1.75 * half) + 1
    sphere = np.sum((np.indices((2 * reach + 1,) * 3) - reach) ** 2, axis=0) <= reach**2
    dose = tracermap.dose(tia_of(0.01 * sphere, size), **options).maps["dose"].get_fdata()
    assert dose[reach, reach, reach] == pytest.approx(0.01 * kernel.sum(), rel=3e-3)


def test_density_from_a_ct_stays_finite_in_air(tmp_path):
    hounsfield = np.broadcast_to(np.array([-1000, -500, 0, 40], "f4")[:, None, None], (4, 4, 4))
    nibabel.save(nibabel.Nifti1Image(hounsfield, np.diag([4, 4, 4, 1])), tmp_path / "ct.nii")
    dose = tracermap.dose(tia_of(np.ones((4, 4, 4))), method="local", ct=tmp_path / "ct.nii").maps["dose"].get_fdata()
    assert dose[:, 0, 0] == pytest.approx(GRAY_PER_MBQ_H_PER_ML * 1.04 / np.array([0.25, 0.5, 1, 1.04]), rel=1e-3)


@pytest.mark.parametrize(
    ("units", "cause"), [(None, "not stated"), ("mSv/(MBq*s)", "not dose per"), ("Gy/(MBq*s)", "electron energy")]
)
def test_a_kernels_units_are_never_guessed(kernel, units, cause):
    with pytest.raises(tracermap.InputError, match=cause):
        tracermap.dose(tia_of(point()), kernel=kernel["kernel"], kernel_units=units)


@pytest.mark.parametrize("nuclide", ["I-131", "Y-90", "Tb-161", "Tc-99m", "Ac-225"])
def test_a_kernel_of_another_nuclide_is_refused(kernel, nuclide):
    with pytest.raises(tracermap.InputError, match=f"keV.*{nuclide}"):
        tracermap.dose(as_map(point()), nuclide=nuclide, units="MBq*h/mL", **kernel)


def as_map(values, mm=4.0, shift=0.0):
    affine = np.diag([mm, mm, mm, 1])
    affine[0, 3] = shift
    return nibabel.Nifti1Image(np.asarray(values, "f4"), affine)


@pytest.mark.parametrize(
    ("units", "value"), [("MBq*h/mL", 1), ("Bq*s/mL", 3.6e9), ("MBq*s", 3600 * 0.064), ("h/mL", 1 / 500)]
)
def test_a_map_from_other_software_in_any_units(units, value):
    options = {"nuclide": "177lu", "activity": "0.5GBq", "method": "local", "limit": "mask=2Gy"}
    (row,) = tracermap.dose(as_map(np.full((4, 4, 4), value)), units=units, **options).table
    assert row["mean_dose_gy"] == pytest.approx(GRAY_PER_MBQ_H_PER_ML, rel=1e-3)
    assert row["max_activity_gbq"] == pytest.approx(1 / GRAY_PER_MBQ_H_PER_ML, rel=1e-3)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"units": None}, "--units"),
        ({"units": "Bq/mL"}, "not a unit of TIA"),
        ({"units": "h/mL"}, "--activity"),
        ({"nuclide": None}, "--nuclide"),
        ({"nuclide": "Lu-999"}, "ICRP 107"),
        ({"activity": "100Bq"}, "2.78 times the decays"),
        ({"limit": "mask=2Gy"}, "--activity"),
        ({"limit": "liver=2Gy"}, "Choose from: mask"),
        ({"kernel": "k.nii"}, "contradicts"),
        (REPAIR, "--effective-half-life"),
    ],
)
def test_nothing_about_a_map_is_guessed(options, cause):
    with pytest.raises(tracermap.InputError, match=cause):
        tracermap.dose(as_map(point(5)), **{"units": "MBq*h/mL", "nuclide": "Lu-177", "method": "local"} | options)


def test_an_rbe_weights_the_alphas_in_the_linear_term_only():
    """At-211 gives 41.8% of 5.87 MeV, and 58.2% of Po-211's 7.45 MeV. Recoil adds 4/207 of each."""
    gray = (0.418 * 5870 + 0.582 * 7450) * 211 / 207 / 147.9 * GRAY_PER_MBQ_H_PER_ML
    options = {"nuclide": "At-211", "units": "MBq*h/mL", "method": "local", "effective_half_life": "2.8h", **REPAIR}
    (row,) = tracermap.dose(as_map(np.ones((4, 4, 4))), rbe=5, **options).table
    expected = [5 * gray, gray, 5 * gray + gray**2 / 2.6 / 2]
    assert [row["mean_dose_gy"], row["unweighted_dose_gy"], row["bed_gy"]] == pytest.approx(expected, rel=5e-3)


def organs(shift=0):
    x, y, z = np.indices((30, 30, 30)) - 14.5
    x = x - shift
    blobs = ((0, 0, 0, 7, 10), (4, 3, -2, 2.5, 60), (-4, -3, 4, 2, 40))
    return sum(top * np.exp(-((x - a) ** 2 + (y - b) ** 2 + (z - c) ** 2) / r**2) for a, b, c, r, top in blobs) + 0.2


def test_cycles_add_on_the_first_ones_grid_and_so_do_their_beds():
    first, later, hot = organs(), 0.5 * organs(shift=2.5), organs() > 25
    result = tracermap.dose([tia_of(first), tia_of(later)], method="local", regions=hot, **REPAIR)
    doses, (row,) = np.array([1, 0.5]) * first[hot].mean() * GRAY_PER_MBQ_H_PER_ML, result.table
    assert result.maps["dose"].get_fdata()[hot] == pytest.approx(1.5 * first[hot] * GRAY_PER_MBQ_H_PER_ML, rel=0.02)
    assert row["bed_gy"] == pytest.approx(np.sum(doses * (1 + doses / 2.6 * 2.8 / (2.8 + HALF_LIFE))), rel=0.01)
    assert result.maps["bed"].get_fdata()[hot].mean() == pytest.approx(row["bed_gy"], rel=0.02)
    assert row["gy_per_gbq"] == pytest.approx(doses.sum() / 14.8, rel=0.01)
    assert np.isnan(result.maps["dose"].get_fdata()[-1]).all()


def test_cycles_of_two_nuclides_add_in_gray_but_not_per_activity():
    result = tracermap.dose([tia_of(organs()), tia_of(organs(), nuclide="Y-90")], method="local")
    expected = organs() * GRAY_PER_MBQ_H_PER_ML * (1 + 933.1 / 147.9)
    assert result.maps["dose"].get_fdata() == pytest.approx(expected, rel=2e-3)
    assert result.nuclide == "Lu-177 and Y-90" and "gy_per_gbq" not in result.table[0]


def test_cycles_of_unlike_anatomy_are_refused():
    other = np.random.default_rng(1).uniform(1, 50, (30, 30, 30))
    with pytest.raises(tracermap.InputError, match="same patient"):
        tracermap.dose([tia_of(organs()), tia_of(other)], method="local")
