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


BRAIN = np.resize([0, 2, 41, 10, 49, 8, 47, 1003, 1028], SHAPE).astype("i4")
COLOURS = """# No. Label Name:  R G B A
0   Unknown 0 0 0 0
1   Left-Cerebral-Exterior  70 130 180 0
2   Left-Cerebral-White-Matter  245 245 245 0
8   Left-Cerebellum-Cortex  230 148 34 0
47  Right-Cerebellum-Cortex 230 148 34 0
1003 ctx_lh_G+S_frontal 100 25 0 0
"""


def saved(path, values, image=nibabel.Nifti1Image):
    path.parent.mkdir(exist_ok=True)
    nibabel.save(image(values.T, AFFINE), path)
    return path


@pytest.mark.parametrize("place", ["mri/FreeSurferColorLUT.txt", "mri/aparc+aseg.ctab", "FreeSurferColorLUT.txt"])
def test_freesurfer_labels_are_named_by_its_colour_table(place, tmp_path, monkeypatch):
    monkeypatch.setenv("FREESURFER_HOME", str(tmp_path))
    path = saved(tmp_path / "mri/aparc+aseg.mgz", BRAIN, nibabel.MGHImage)
    (tmp_path / place).write_text(COLOURS)
    regions = found(path)
    assert np.array_equal(regions["Right-Cerebellum-Cortex"], BRAIN == 47) and "1028" in regions


def test_labels_that_are_not_freesurfers_keep_their_numbers(tmp_path, monkeypatch):
    monkeypatch.setenv("FREESURFER_HOME", str(tmp_path))
    (tmp_path / "FreeSurferColorLUT.txt").write_text(COLOURS)
    atlas = np.resize(np.arange(60), SHAPE).astype("u1")
    assert all(map(str.isdecimal, found(saved(tmp_path / "own/atlas.nii", atlas))))
    assert list(found(saved(tmp_path / "own/drawn.mgz", LIVER.astype("u1"), nibabel.MGHImage))) == ["1"]
    assert "Left-Cerebellum-Cortex" in found(saved(tmp_path / "own/converted.nii", BRAIN))


def test_composites_by_label_name_range_and_pattern(tmp_path):
    path = saved(tmp_path / "aparc+aseg.mgz", BRAIN, nibabel.MGHImage)
    (tmp_path / "FreeSurferColorLUT.txt").write_text(COLOURS)
    regions = found(f"{path}:frontal=1003+1028, cerebellum = *cerebellum*,ctx_lh_G+S_frontal+2,deep=9-41,8")
    members = {"frontal": [1003, 1028], "cerebellum": [8, 47], "ctx_lh_G+S_frontal+2": [1003, 2], "deep": [10, 41]}
    assert list(regions) == [*members, "Left-Cerebellum-Cortex"]
    assert all(np.array_equal(regions[name], np.isin(BRAIN, labels)) for name, labels in members.items())
    with pytest.raises(InputError, match="no region '1029'"):
        found(f"{path}:frontal=1003+1029")


def test_labels_that_share_a_name_are_one_region(tmp_path):
    path = saved(tmp_path / "labels.nii", BRAIN)
    (tmp_path / "labels.tsv").write_text("index\tname\n10\tthalamus\n49\tthalamus\n")
    assert np.array_equal(found(path)["thalamus"], np.isin(BRAIN, [10, 49]))
    assert np.array_equal(found(f"{path}:49")["thalamus"], BRAIN == 49)
    by_label = read_mask(path, Grid(SHAPE, AFFINE)).find("10", "--regions")
    assert np.array_equal(union(by_label, SHAPE), BRAIN == 10)


def test_totalsegmentators_header_names_its_labels(tmp_path):
    image = nibabel.Nifti1Image((5 * LIVER).T.astype("u1"), AFFINE)
    table = '<LabelTable><Label Key="5" Red="1.0"><![CDATA[liver]]></Label>\n</LabelTable>'
    xml = f'<?xml version="1.0" encoding="UTF-8"?> <CaretExtension>{table}</CaretExtension>\n   '
    image.header.extensions.append(nibabel.nifti1.Nifti1Extension(0, xml.encode()))
    nibabel.save(image, tmp_path / "total.nii.gz")
    assert np.array_equal(found(tmp_path / "total.nii.gz")["liver"], LIVER)


def test_a_folder_of_masks_without_its_empty_ones(tmp_path):
    for name, mask in {"liver": LIVER, "liver_lesion": LESION, "brain": LIVER & ~LIVER}.items():
        saved(tmp_path / f"{name}.nii.gz", mask.astype("u1"))
    regions = found(tmp_path)
    assert list(regions) == ["liver", "liver_lesion"] and np.array_equal(regions["liver_lesion"], LESION)
    assert np.array_equal(found(f"{tmp_path}:all=liver*")["all"], LIVER | LESION)
    saved(tmp_path / "ct.nii.gz", BRAIN)
    with pytest.raises(InputError, match=r"ct\.nii\.gz: it is not the mask of one region"):
        found(tmp_path)
