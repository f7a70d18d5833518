import nibabel
import numpy as np
import pytest
from scipy import ndimage

import tracermap
from test_images import exports as scanners
from tests import studies
from tracermap.kinetics import Status
from tracermap.pipelines.demo import phantoms

VOXEL_ML = 0.48**3


def totals(torso):
    return np.array([torso.truth[torso.labels == label].sum() * VOXEL_ML for label in range(1, 6)])


def test_scans_in_any_order_with_their_decay_put_back(torso, torso_files, cli, tmp_path):
    cli(
        "tia",
        *(torso_files / f"scan{n}" for n in (3, 1, 4, 2)),
        "--regions",
        torso_files / "regions.nii.gz",
        "-o",
        tmp_path / "out",
    )
    rows, maps = studies.read_rows(tmp_path / "out/regions.tsv"), tracermap.load(tmp_path / "out").maps
    assert rows[-1]["model"] == "uptake"
    for name in ("tiac_h", "tiac_voxel_sum_h"):
        assert studies.column(rows, name)[1:] == pytest.approx(totals(torso)[1:], rel=0.06)
    np.testing.assert_allclose(maps["tia"].get_fdata(), maps["tiac"].get_fdata() * 7400, rtol=1e-6)


def test_other_grids_conserve_activity_and_regions_follow_their_scan():
    torso = phantoms.torso((48, 36, 40), noise=0)
    given = studies.scans(torso)
    finer = torso.affine @ nibabel.affines.from_matvec(np.eye(3) / 2, [-0.25] * 3) + np.outer(
        [30, -20, 200, 0], [0, 0, 0, 1]
    )
    given["source"][1] = nibabel.Nifti1Image(np.kron(torso.image[..., 1], np.ones((2, 2, 2), "f4")), finer)
    labels = nibabel.Nifti1Image(np.kron(torso.labels, np.ones((2, 2, 2))), finer)
    result = tracermap.tia(**given, regions=labels)
    found = np.array(list(result.tables["curves"][1].values()))[1:]
    assert found == pytest.approx(
        ndimage.sum_labels(torso.image[..., 1], torso.labels, range(1, 6)) * VOXEL_ML / 1e6, rel=0.03
    )


def test_registration_through_cts_and_voxels_that_a_scan_missed(torso):
    ct = ndimage.gaussian_filter(np.choose(torso.labels, [-1000.0, 0, 200, 400, 600, 100]), 0.7)
    given = studies.scans(torso)
    moved = torso.affine + np.outer([14, -9, 20, 0], [0, 0, 0, 1])
    given["source"][3] = nibabel.Nifti1Image(torso.image[:, :, :32, 3], moved)
    result = tracermap.tia(**given, ct=[nibabel.Nifti1Image(ct, affine) for affine in [torso.affine] * 3 + [moved]])
    assert result.image.scans[3].moved_mm == pytest.approx(np.linalg.norm([14, 9, 20]), abs=0.5)
    assert result.maps["status"].get_fdata()[24, 18, 34] == Status.FEWER_SCANS


def test_deformable_registration_follows_a_bend_and_keeps_the_total():
    torso = phantoms.torso((48, 36, 40), noise=0, hours=(24, 96))
    place = np.indices(torso.labels.shape).astype(float)
    place[2] += 1.5 * np.sin(place[0] / 48 * 2 * np.pi)
    given = studies.scans(torso)
    given["source"][1] = nibabel.Nifti1Image(ndimage.map_coordinates(torso.image[..., 1], place), torso.affine)
    organs = ndimage.binary_dilation(torso.labels > 1, iterations=2)
    rigid, bent = (
        tracermap.tia(**given, register=kind, method="mono", regions=organs) for kind in ("rigid", "deformable")
    )
    assert studies.score(torso, bent, "tiac")["rmse"] < 0.8 * studies.score(torso, rigid, "tiac")["rmse"]
    assert bent.tables["curves"][1]["1 [MBq]"] == pytest.approx(torso.image[organs, 1].sum() * VOXEL_ML / 1e6, rel=0.02)


def test_a_failed_registration_is_detected(torso):
    given = studies.scans(torso)
    given["source"][2] = nibabel.Nifti1Image(
        np.random.default_rng(0).exponential(1e4, torso.labels.shape), torso.affine
    )
    with pytest.raises(tracermap.InputError, match="registration to the first scan failed"):
        tracermap.tia(**given)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"PatientID": "someone else"}, "another patient"),
        ({"RadionuclideHalfLife": 4062.6}, "another nuclide"),
        ({"RadiopharmaceuticalStartDateTime": "20240301080000"}, "another injection"),
    ],
)
def test_mixed_scans_are_refused(change, cause, cli, tmp_path):
    first, second = (scanners.classic(scanners.VALUES[:1], start=[start]) for start in (600, 7200))
    folders = scanners.save(first, tmp_path / "a"), scanners.save(scanners.changed(second, **change), tmp_path / "b")
    assert cause in cli.refusal("tia", *folders, "-o", tmp_path / "out")


@pytest.mark.parametrize("name", ["times", *studies.SCANS])
def test_nothing_about_a_bare_image_is_guessed(torso, name):
    with pytest.raises(tracermap.InputError, match=f"--{name.replace('_', '-')}"):
        tracermap.tia(**studies.scans(torso) | {name: None})


@pytest.mark.parametrize("register", ["rigid", "deformable"])
def test_dose_carries_regions_from_a_later_scan_as_tia_does(torso, register, tmp_path):
    given, moved = studies.scans(torso), torso.affine + np.outer([20, -15, 30, 0], [0, 0, 0, 1])
    given["source"][1] = nibabel.Nifti1Image(torso.image[..., 1], moved)
    nibabel.save(nibabel.Nifti1Image(torso.labels.astype("u1"), moved), tmp_path / "later.nii")
    tracermap.tia(**given, regions=tmp_path / "later.nii", register=register, out=tmp_path / "tia", no_report=True)
    gray = [torso.truth[torso.labels == label].mean() * 7400 * 0.08202 for label in range(2, 6)]
    assert studies.column(tracermap.dose(tmp_path / "tia", method="local").table, "mean_dose_gy")[1:] == pytest.approx(
        gray, rel=0.06
    )


def test_what_lies_outside_the_users_mask_is_unknown_and_not_zero(torso):
    tia = tracermap.tia(**studies.scans(torso), mask=torso.labels == 4, regions=torso.labels)
    dose = tracermap.dose(tia, regions=torso.labels)
    assert np.isnan(tia.table[4]["tiac_voxel_sum_h"]) and "mean_dose_gy" not in dose.table[4]
    assert dose.table[3]["mean_dose_gy"] > 0


def test_slices_of_padding_are_missing_and_not_empty(torso):
    given = studies.scans(torso)
    given["source"][2] = nibabel.Nifti1Image(torso.image[..., 2] * (np.arange(40) < 20), torso.affine)
    rows = tracermap.tia(**given, regions=torso.labels, register="off").table
    assert studies.column(rows, "tiac_voxel_sum_h")[1:] == pytest.approx(totals(torso)[1:], rel=0.08)


def test_more_activity_than_was_injected(torso):
    assert (
        "calibration"
        in tracermap.tia(
            **studies.scans(torso) | {"activity": f"{torso.image[..., 0].sum() * VOXEL_ML / 1.3e6:.0f}MBq"}
        ).warnings[0]
    )
    with pytest.raises(tracermap.InputError, match="Check the units"):
        tracermap.tia(**studies.scans(torso) | {"units": "kBq/mL"})


def test_one_late_scan(torso):
    given = studies.scans(torso)
    rows = tracermap.tia(**given | {"source": given["source"][2], "times": "96h"}, regions=torso.labels).table
    for name in ("tiac_h", "tiac_voxel_sum_h"):
        assert studies.column(rows, name)[1:] == pytest.approx(totals(torso)[1:], rel=0.2)
