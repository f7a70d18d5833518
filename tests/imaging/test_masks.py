import nibabel
import numpy as np
import pytest
import SimpleITK as sitk

import tracermap
from test_images import exports
from test_images.exports import AFFINE, SHAPE
from tests import studies
from tracermap.imaging.errors import InputError
from tracermap.imaging.grid import Grid
from tracermap.imaging.masks import read_mask
from tracermap.imaging.regions import union

LIVER, LESION = np.zeros((2, *SHAPE), bool)
LIVER[1:4, 1:6, 1:6], LESION[2:4, 4:7, 5:7] = True, True
LIVER[2, 3, 3] = False


def found(source):
    return {region.name: union([region], SHAPE) for region in read_mask(source, Grid(SHAPE, AFFINE)).regions}


def rectangle(x, y, z):
    (left, right), (near, far) = np.add(x, -0.5), np.add(y, -0.5)
    return [(left, near, z), (right, near, z), (right, far, z), (left, far, z)]


def structures(path, keyhole=False):
    outer, hole = rectangle((1, 6), (1, 6), 2), rectangle((3, 4), (3, 4), 2)
    middle = [[*outer, outer[0], hole[0], *hole[::-1]]] if keyhole else [outer, hole]
    liver = [rectangle((1, 6), (1, 6), z) for z in (1, 3)] + middle
    return exports.save(
        exports.structure_set({"liver": liver, "lesion": [rectangle((5, 7), (4, 7), z) for z in (2, 3)], "unused": []}),
        path,
    )


def slicer(path):
    image = sitk.GetImageFromArray(np.stack([LIVER, LESION], axis=-1).astype("u1"), isVector=True)
    image.SetSpacing((3, 4, 5))
    image.SetOrigin((10.5, 12, -12.5))
    image.SetDirection((-1, 0, 0, 0, -1, 0, 0, 0, 1))
    for number, name in enumerate(("liver", "lesion")):
        for key, value in {"Name": name, "Layer": number, "LabelValue": 1}.items():
            image.SetMetaData(f"Segment{number}_{key}", str(value))
    sitk.WriteImage(image, path.with_suffix(".seg.nrrd"))
    return path.with_suffix(".seg.nrrd")


WRITERS = {
    "RTSTRUCT": structures,
    "RTSTRUCT with a keyhole": lambda path: structures(path, keyhole=True),
    "SEG": lambda path: exports.save(exports.segmentation({"liver": LIVER, "lesion": LESION}), path),
    "fractional SEG": lambda path: exports.save(
        exports.segmentation({"liver": 0.8 * LIVER + 0.1, "lesion": LESION}, "FRACTIONAL"), path
    ),
    "Slicer": slicer,
}


@pytest.mark.parametrize("kind", WRITERS)
def test_named_overlapping_regions_with_a_hole(kind, tmp_path):
    regions = found(WRITERS[kind](tmp_path / "mask"))
    assert np.array_equal(regions["liver"], LIVER) and np.array_equal(regions["lesion"], LESION)


@pytest.fixture
def labels(tmp_path):
    """On a grid twice as fine, and mirrored."""
    fine = np.kron(np.where(LESION, 12, 3 * LIVER).T, np.ones((2, 2, 2))).astype("u1")
    affine = AFFINE @ nibabel.affines.from_matvec(np.eye(3) / 2, [-0.25] * 3)
    nibabel.save(nibabel.Nifti1Image(fine, affine).as_reoriented([[0, -1], [2, 1], [1, 1]]), tmp_path / "a_dseg.nii.gz")
    (tmp_path / "a_dseg.tsv").write_text("index\tname\n3\tliver\n12\t=lesion\n")
    return tmp_path / "a_dseg.nii.gz"


def test_a_label_map_on_another_grid_chosen_by_name_or_label(labels):
    assert np.array_equal(found(labels)["liver"], LIVER & ~LESION)
    assert list(found(f"{labels}:LIVER")) == ["liver"] and np.array_equal(found(f"{labels}:12")["=lesion"], LESION)
    with pytest.raises(InputError, match="Choose from: liver, =lesion"):
        found(f"{labels}:spleen")


def test_tacs_writes_means_in_seconds_from_injection_and_no_formula(labels, cli, tmp_path):
    cli("tacs", exports.nifti(tmp_path / "pet.nii"), "--regions", labels, "-o", tmp_path / "tacs.tsv")
    rows = studies.read_rows(tmp_path / "tacs.tsv")
    assert studies.column(rows, "frame_start").tolist() == exports.START.tolist()
    assert studies.column(rows, "'=lesion") == pytest.approx(exports.VALUES[:, LESION].mean(axis=1))


def test_a_mask_that_misses_the_image_is_refused(tmp_path):
    elsewhere = nibabel.Nifti1Image(LIVER.T.astype("u1"), AFFINE + np.outer([500, 0, 0, 0], [0, 0, 0, 1]))
    with pytest.raises(InputError, match="outside the image"):
        tracermap.tacs(exports.nifti(tmp_path / "pet.nii"), regions=elsewhere)
