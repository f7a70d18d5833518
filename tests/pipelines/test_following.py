"""Registration that follows each organ, and regions that are drawn on several scans or cut by one."""

import nibabel
import numpy as np
import pytest
from scipy import ndimage

import tracermap
from tests import spect
from tests.spect import HOT, ORGANS, Study
from tracermap.kinetics import Status

QUICK = {"method": "trapezoid", "resolution": "off"}


def expected(study, name):
    return [study.held(study.contour(name), scan) for scan in range(len(study.hours))]


@pytest.mark.parametrize(("millimetres", "seed"), [(6, 0), (6, 1), (14, 2)])
def test_each_organ_and_lesion_is_followed(millimetres, seed, tmp_path):
    study = Study.moving(millimetres, seed, counts=3)
    result = tracermap.tia(**study.options, **QUICK, regions=study.regions(tmp_path))
    for name in HOT:
        assert spect.readings(result, name) == pytest.approx(expected(study, name), rel=0.07), name


def test_activity_is_conserved_and_contours_do_not_steer_the_map(tmp_path):
    study = Study.moving(9, counts=0)
    everything = ndimage.binary_fill_holes(study.scans[0] > 0.02)
    result = tracermap.tia(**study.options, **QUICK, regions=everything)
    held = [scan.sum() * spect.MM**3 / 1e6 for scan in study.scans]
    assert spect.readings(result, "1") == pytest.approx(held, rel=0.01)
    other = tracermap.tia(**study.options, **QUICK, regions=study.regions(tmp_path))
    np.testing.assert_array_equal(result.maps["tiac"].get_fdata(), other.maps["tiac"].get_fdata())


@pytest.mark.parametrize("counts", [0, 0.2, 1])
def test_a_still_study_is_left_alone(counts):
    options = Study(counts=counts, seed=3).options
    still, followed = (tracermap.tia(**options, method="trapezoid", register=kind) for kind in ("off", "deformable"))
    np.testing.assert_array_equal(followed.maps["tiac"].get_fdata(), still.maps["tiac"].get_fdata())


def test_a_bladder_that_empties_moves_nothing_else(tmp_path):
    study = Study(organs=ORGANS | {"bladder": ((0, 30, -105), (32, 30, 25), (9000, 2.5, 0.01))})
    result = tracermap.tia(**study.options, **QUICK, regions=study.regions(tmp_path))
    off = tracermap.tia(**study.options, **QUICK, regions=study.regions(tmp_path), register="off")
    for name in HOT:
        assert spect.readings(result, name) == pytest.approx(spect.readings(off, name), rel=0.01)


def test_a_bladder_that_empties_neither_stops_the_run_nor_moves_a_long_body():
    body = {"body": ((0, 0, 0), (128, 92, 900), (8, 60, 0.01))}
    study = Study(organs=ORGANS | body | {"bladder": ((0, 30, -105), (35, 35, 28), (20000, 2.5, 0.01))}, counts=4)
    assert [scan.deformation for scan in tracermap.tia(**study.options, **QUICK).image.scans] == [None] * 4


def test_a_lesion_that_fades_is_not_matched_with_its_neighbour(tmp_path):
    study = Study(organs=ORGANS | {"fading": ((15, 30, -18), (10, 10, 10), (2500, 6, 0.5))})
    result = tracermap.tia(**study.options, **QUICK, regions=study.regions(tmp_path))
    assert spect.readings(result, "fading") == pytest.approx(expected(study, "fading"), rel=0.1, abs=0.01)
    assert spect.readings(result, "node") == pytest.approx(expected(study, "node"), rel=0.05)


def test_a_lesion_that_the_first_scan_hardly_shows_is_followed_among_the_later_ones(tmp_path):
    late = {"late": ((-30, 40, -80), (10, 10, 10), (6000, 150, 130))}
    study = Study(
        hours=(0.5, 48, 96, 168), moves=({}, {}, {"late": (0, 0, 9)}, {"late": (6, 0, -7)}), organs=ORGANS | late
    )
    result = tracermap.tia(**study.options, **QUICK, regions=study.regions(tmp_path))
    assert spect.readings(result, "late")[1:] == pytest.approx(expected(study, "late")[1:], rel=0.1)


def test_the_deformation_is_stored_and_carries_later_contours(tmp_path):
    study = Study.moving(9, counts=0)
    tracermap.tia(**study.options, method="trapezoid", out=tmp_path / "tia")
    drawn = study.regions(tmp_path, scan=2)
    for region in tracermap.dose(tmp_path / "tia", regions=drawn, regions_on=3, no_report=True).regions:
        truth = np.argwhere(study.contour(region.name).T).mean(axis=0)
        assert np.linalg.norm(region.centre - truth) * spect.MM < 2.5


def test_contours_drawn_on_each_scan_give_its_reading(tmp_path):
    study = Study.moving(8, counts=0)
    files = [study.regions(tmp_path, scan=n, name=f"on{n}") for n in range(4)]
    result = tracermap.tia(**study.options, **QUICK, regions=files, register="rigid")
    assert [row["region"] for row in result.table] == HOT
    for name in HOT:
        own = [scan[study.contour(name, n)].sum() * spect.MM**3 / 1e6 for n, scan in enumerate(study.scans)]
        assert spect.readings(result, name) == pytest.approx(own, rel=0.01)
    some = tracermap.tia(**study.options, **QUICK, regions=[files[3], files[0]], regions_on=[4, 1])
    assert spect.readings(some, "node")[3] == pytest.approx(spect.readings(result, "node")[3])


def test_files_of_different_regions_all_lie_on_the_first_scan(tmp_path):
    study = Study.moving(8, counts=0, hours=(4, 96))
    files = [study.regions(tmp_path, {name: study.contour(name)}, name=name) for name in ("kidney", "node")]
    result = tracermap.tia(**study.options, **QUICK, regions=files)
    assert spect.readings(result, "node") == pytest.approx(expected(study, "node"), rel=0.03)


@pytest.mark.parametrize(("hours", "cause"), [((4, 96), "not one organ"), ((4, 24, 96), "--regions-on")])
def test_unnamed_masks_of_two_organs_are_not_taken_for_one(hours, cause):
    study = Study(hours=hours, counts=0)
    with pytest.raises(tracermap.InputError, match=cause):
        tracermap.tia(**study.options, **QUICK, regions=[study.contour("kidney"), study.contour("spleen")])


@pytest.mark.parametrize("drawn_on", [1, 2])
def test_a_region_that_the_first_scan_cuts_comes_from_the_others(drawn_on, tmp_path):
    study = Study(counts=0)
    options = study.options
    options["source"][0] = options["source"][0].slicer[:, :, 20:]
    rows = spect.by_region(tracermap.tia(**options, regions=study.regions(tmp_path), regions_on=drawn_on))
    whole = spect.by_region(tracermap.tia(**study.options, regions=study.regions(tmp_path)))
    for name in ("kidney", "small node"):
        assert rows[name]["status"] == Status.FEWER_SCANS and np.isnan(rows[name]["tiac_voxel_sum_h"])
        assert rows[name]["tiac_h"] == pytest.approx(whole[name]["tiac_h"], rel=0.1)
        assert rows[name]["volume_ml"] == whole[name]["volume_ml"]
    assert rows["spleen"]["status"] == Status.FITTED


def test_a_region_that_was_only_drawn_as_far_as_the_edge_says_so(tmp_path):
    study = Study(counts=0)
    options, labels = study.options, nibabel.load(study.regions(tmp_path))
    options["source"][0] = options["source"][0].slicer[:, :, 20:]
    rows = tracermap.tia(**options, regions=labels.slicer[:, :, 20:]).table
    assert [row["status"] for row in rows[1:3]] == [Status.FITTED, Status.CUT_OFF] and np.isnan(rows[2]["tiac_pvc_h"])


def test_the_real_lesions_hold_what_their_own_contours_do(export):
    first, second = (export(f"xspect-lu177-t{n}") for n in (1, 2))
    result = tracermap.tia([first / "image", second / "image"], regions=first / "mask", method="mono", no_report=True)
    # Voxels times mean Bq/mL within the second scan's own contours, as plastimatch rasterises them.
    decayed = 1.953**3 / 1e9 * 0.5 ** (27.725 / 159.5)
    held = [14501 * 1445756 * decayed, 390 * 2159008 * decayed]
    assert list(result.tables["curves"][1].values())[1:] == pytest.approx(held, rel=0.1)
