"""RTSTRUCT and SEG leave out empty slices. Each region must have its whole volume, and none of its gaps."""

import numpy as np
import pytest

from test_images import exports
from tests.imaging.test_masks import rectangle
from tracermap.imaging.dicom.spacing import segment_spacing
from tracermap.imaging.grid import Grid
from tracermap.imaging.masks import read_mask
from tracermap.imaging.regions import union

MILLIMETRES = Grid((200, 24, 24), np.eye(4))
HEIGHTS = {
    "fine": (10.2 + np.arange(30), 30),
    "coarse": (50.2 + 4 * np.arange(10), 40),
    "very coarse": (20.2 + 25 * np.arange(5), 125),
    "two planes": (np.array([30.2, 42.2]), 24),
    "two parts": (np.r_[10.2 + 3 * np.arange(4), 70.2 + 3 * np.arange(3)], 21),
    "a skipped slice": (np.delete(10.2 + 3 * np.arange(9), 4), 24),
    "widening": (np.r_[10.2 + 2 * np.arange(10), 34.2 + 6 * np.arange(4)], 46),
}


def lengths(heights, folder):
    structures = {name: [rectangle((2, 22), (2, 22), z) for z in each] for name, each in heights.items()}
    path = exports.save(exports.structure_set(structures, np.eye(4)), folder)
    return {region.name: region.size / 400 for region in read_mask(path, MILLIMETRES).regions}


def test_each_region_has_its_own_spacing_whatever_the_others_have(tmp_path):
    truth = {name: length for name, (_, length) in HEIGHTS.items()}
    assert lengths({name: heights for name, (heights, _) in HEIGHTS.items()}, tmp_path / "all") == truth
    for name, (heights, length) in HEIGHTS.items():
        assert lengths({name: heights}, tmp_path / name) == {name: length}


def test_lesions_on_single_planes_are_as_thick_as_the_other_regions_slices(tmp_path):
    assert lengths({"organ": HEIGHTS["coarse"][0], "lesions": [20.2, 80.2, 172.2]}, tmp_path)["lesions"] == 12


@pytest.mark.parametrize("slices", [[0, 4], [2], [0, 2, 4], [0, 1, 5], [0, 3, 5], [1, 2, 3, 4]])
def test_a_seg_without_a_spacing_on_slices_that_overlap(slices, tmp_path):
    mask = np.zeros(exports.SHAPE, bool)
    mask[slices, 1:4, 2:5] = True
    (dataset,) = exports.segmentation({"lesions": mask})
    dataset.SharedFunctionalGroupsSequence[0].PixelMeasuresSequence[0].pop("SpacingBetweenSlices", None)
    regions = read_mask(exports.save([dataset], tmp_path), Grid(exports.SHAPE, exports.AFFINE)).regions
    assert np.array_equal(union(regions, exports.SHAPE), mask)


@pytest.mark.parametrize(
    ("depths", "thickness", "image", "truth"),
    [([0, 20], 2.5, None, 2.5), ([0, 20], 1, 5, 1), ([0, 4, 8, 12], 2, None, 4), ([0, 20], 0, 5, 5), ([7], 5, 1, 5)],
)
def test_the_spacing_of_a_seg_drawn_on_another_image(depths, thickness, image, truth):
    assert segment_spacing(np.array(depths, float), thickness, image) == pytest.approx(truth)
