import numpy as np
import pytest
from scipy import ndimage

import tracermap
from tests import spect
from tests.spect import HOT, ORGANS, Study
from tracermap.imaging.partial_volume.patches import Patch

STILL = {"register": "off", "method": "uptake"}


@pytest.fixture(scope="module")
def study():
    return Study(seed=1)


def check(rows, study, names=HOT):
    for name in names:
        row, truth = rows[name], study.tiac(name)
        assert row["tiac_pvc_h"] == pytest.approx(truth, rel=0.1 if "node" in name or "lesion" in name else 0.05), name
        assert abs(row["tiac_pvc_h"] - truth) < 2.5 * row["tiac_pvc_sd_h"] < 0.6 * truth, name


def test_a_blur_keeps_the_total_and_has_its_width_and_place():
    spread = Patch((slice(20, 21),) * 3, np.ones((1, 1, 1), "f4")).blurred(
        np.array([1.0, 2, 3]), (41,) * 3, [0, 1.5, -2]
    )
    offsets = np.indices(spread.values.shape).reshape(3, -1).T + [span.start for span in spread.box] - spread.centre
    assert spread.total == pytest.approx(1, abs=0.003) and spread.centre == pytest.approx([20, 21.5, 18], abs=0.02)
    assert np.sqrt(spread.values.ravel() @ offsets**2) == pytest.approx([1, 2, 3], rel=0.01)


@pytest.mark.parametrize(("fwhm", "seed"), [(9, 0), (13, 1), (18, 2)])
def test_organs_get_their_own_tiac_at_the_resolution_that_the_scans_show(fwhm, seed, tmp_path):
    study = Study.moving(6, seed, fwhm=fwhm)
    result = tracermap.tia(**study.options, regions=study.regions(tmp_path))
    check(spect.by_region(result), study)
    found = float(result.record.settings["resolution"]["value"].removesuffix("mm"))
    assert found == pytest.approx(np.hypot(fwhm, spect.MM), rel=0.1)  # voxels blur too


@pytest.mark.parametrize("name", ["liver lesion", "kidney", "small node"])
def test_a_region_needs_no_contours_of_its_neighbours(study, name, tmp_path):
    regions = study.regions(tmp_path, {name: study.contour(name)})
    check(spect.by_region(tracermap.tia(**study.options, **STILL, regions=regions, resolution="13mm")), study, [name])


def test_contours_that_breathing_has_displaced(study, tmp_path):
    regions = study.regions(tmp_path, {name: np.roll(study.contour(name), 2, axis=2) for name in HOT})
    check(spect.by_region(tracermap.tia(**study.options, **STILL, regions=regions)), study)


def test_an_organ_holds_the_lesion_inside_it_and_a_label_all_its_lesions(study, tmp_path):
    groups = {"whole liver": ("liver", "liver lesion"), "nodes": ("node", "small node"), "lesion": ("liver lesion",)}
    files = [
        study.regions(tmp_path, {name: sum(study.shares[0][part] for part in parts) >= 0.5}, name=name)
        for name, parts in groups.items()
    ]
    for chosen in (files, files[:2]):
        rows = spect.by_region(tracermap.tia(**study.options, **STILL, regions=chosen, resolution="13mm"))
        for name, row in rows.items():
            assert row["tiac_pvc_h"] == pytest.approx(sum(map(study.tiac, groups[name])), rel=0.07)


def test_a_necrotic_tumour_and_a_kidney_with_a_cold_middle(tmp_path):
    hollow = {
        "tumour": ((-20, 35, -60), (26, 26, 26), (1500, 100, 3)),
        "necrosis": ((-20, 35, -60), (16,) * 3, (30, 50, 1)),
    }
    hollow |= {"medulla": ((-46, -38, -45), (12, 11, 26), (150, 50, 0.8))}
    study = Study(organs={name: each for name, each in ORGANS.items() if name != "node"} | hollow)
    groups = {"tumour": ("tumour", "necrosis"), "kidney": ("kidney", "medulla"), "spleen": ("spleen",)}
    masks = {name: sum(study.shares[0][part] for part in parts) >= 0.5 for name, parts in groups.items()}
    rows = spect.by_region(tracermap.tia(**study.options, **STILL, regions=study.regions(tmp_path, masks)))
    for name, parts in groups.items():
        found, truth = rows[name]["tiac_pvc_h"], sum(map(study.tiac, parts))
        assert np.isnan(found) or abs(found - truth) < min(2 * rows[name]["tiac_pvc_sd_h"], 0.1 * truth), name
    assert rows["kidney"]["tiac_pvc_h"] > 0


@pytest.mark.parametrize(
    ("name", "change", "cause"),
    [
        ("kidney", lambda mask: ndimage.binary_dilation(mask, iterations=2), "larger"),
        ("node", lambda mask: ndimage.binary_dilation(mask, iterations=2), "larger"),
        ("small node", lambda mask: ndimage.binary_dilation(mask, iterations=5), "larger"),
        ("spleen", lambda mask: ndimage.binary_erosion(mask, iterations=2), "only a part"),
        ("node", lambda mask: np.roll(mask, -4, axis=2), "does not lie"),
    ],
)
def test_a_contour_that_is_not_the_organ_gets_no_value(study, name, change, cause, tmp_path):
    masks = {each: study.contour(each) for each in HOT} | {name: change(study.contour(name))}
    result = tracermap.tia(**study.options, **STILL, regions=study.regions(tmp_path, masks))
    rows = spect.by_region(result)
    assert np.isnan(rows[name]["tiac_pvc_h"]) and rows[name]["tiac_h"] > 0 and cause in rows[name]["pvc_text"]
    assert any(cause in warning and name in warning for warning in result.warnings)
    check(rows, study, [each for each in HOT if each != name])


def test_without_an_edge_the_resolution_is_not_guessed(study):
    sample = np.zeros(spect.SHAPE, bool)
    sample[10:16, 24:30, 16:22] = True
    result = tracermap.tia(**study.options, **STILL, regions=sample)
    assert np.isnan(result.table[0]["tiac_pvc_h"]) and "--resolution" in " ".join(result.warnings)


def test_off_leaves_the_columns_out_and_the_measured_ones_as_they_are(study, tmp_path):
    on, off = (
        tracermap.tia(**study.options, **STILL, regions=study.regions(tmp_path), resolution=r) for r in ("auto", "off")
    )
    assert "tiac_pvc_h" not in off.table[0] and [row["tiac_h"] for row in on.table] == [
        row["tiac_h"] for row in off.table
    ]


def test_a_resolution_without_regions_is_said_to_be_unused(study):
    result = tracermap.tia(**study.options, **STILL, resolution="13mm")
    assert "--resolution was not used" in " ".join(result.warnings) and "resolution" not in result.record.settings


@pytest.mark.parametrize("written", ["13", "13mm,13mm", "130cm", "sharp"])
def test_a_resolution_that_is_no_width_is_refused(study, written):
    with pytest.raises(tracermap.InputError, match="--resolution"):
        tracermap.tia(**study.options, resolution=written)
