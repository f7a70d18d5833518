"""Images and masks in the formats beside DICOM and NIfTI, and their orientation."""

import nibabel
import numpy as np
import pytest

import tracermap
from test_images import exports
from test_images.exports import AFFINE, DURATION, START, VALUES
from tests.imaging.checks import assert_is_the_study, read
from tests.imaging.test_masks import LIVER
from tracermap.imaging.errors import InputError
from tracermap.imaging.grid import Grid
from tracermap.imaging.masks import read_mask
from tracermap.imaging.regions import union

FACTS = {"frames": np.c_[START, START + DURATION], "units": "Bq/mL", "decay_corrected_to": "injection"}
OFF_CENTRE = AFFINE + np.outer([40, 0, 0, 0], [0, 0, 0, 1])
CLASSES = {
    "a.mgz": nibabel.MGHImage,
    "a.mgh": nibabel.MGHImage,
    "a.hdr": nibabel.Nifti1Pair,
    "a.img.gz": nibabel.Nifti1Pair,
    "two.nii": nibabel.Nifti2Image,
    "spm.img": nibabel.Spm2AnalyzeImage,
}


def written(kind, values, path, affine=AFFINE):
    kind(values.T.astype("f4"), affine).to_filename(path)
    return path


def mask_on(grid, path):
    return union(read_mask(path, grid).regions, grid.shape)


@pytest.mark.parametrize("name", CLASSES)
def test_images_and_masks(name, tmp_path):
    assert_is_the_study(written(CLASSES[name], VALUES, tmp_path / name), **FACTS)
    assert_is_the_study(tmp_path, **FACTS)
    mirrored = AFFINE @ nibabel.affines.from_matvec(np.diag([-1, 1, 1]), [7, 0, 0])
    path = written(CLASSES[name], LIVER[..., ::-1], tmp_path / name, mirrored)
    assert np.array_equal(mask_on(Grid(LIVER.shape, AFFINE), path), LIVER)


def test_the_ending_does_not_matter(tmp_path):
    assert_is_the_study(written(nibabel.Nifti1Image, VALUES, tmp_path / "a.nii.gz").rename(tmp_path / "a.nii"), **FACTS)


def test_a_header_without_its_voxels_is_refused(tmp_path):
    written(nibabel.Nifti1Pair, VALUES, tmp_path / "a.img").unlink()
    with pytest.raises(InputError, match="Copy both"):
        read(tmp_path / "a.hdr")


@pytest.mark.parametrize(("unit", "millimetres"), [("meter", 1e3), ("micron", 1e-3)])
def test_other_units_of_length_in_a_file_and_in_memory(unit, millimetres, tmp_path):
    image = nibabel.Nifti1Image(VALUES.T, np.diag([*[1 / millimetres] * 3, 1]) @ AFFINE)
    image.header.set_xyzt_units(unit)
    image.to_filename(tmp_path / "a.nii")
    assert_is_the_study(image, **FACTS)
    assert_is_the_study(tmp_path / "a.nii", **FACTS)


@pytest.mark.parametrize("code", [1, 2, 3, 4])
def test_the_space_is_kept(code, tmp_path):
    image = nibabel.Nifti1Image(VALUES.T, AFFINE)
    image.set_sform(AFFINE, code)
    image.to_filename(tmp_path / "a.nii")
    header = tracermap.load(tmp_path / "a.nii", **FACTS).header
    assert header["sform_code"] == header["qform_code"] == code


def test_an_analyze_mask_is_laid_voxel_on_voxel_only_where_that_is_certain(tmp_path):
    mask = written(nibabel.AnalyzeImage, LIVER, tmp_path / "mask.hdr")
    image = read(written(nibabel.AnalyzeImage, VALUES, tmp_path / "a.hdr"))
    assert "--orientation" in image.facts.warnings[0]
    for grid in (image.grid, Grid(LIVER.shape, OFF_CENTRE)):
        assert np.array_equal(mask_on(grid, mask), LIVER)
    as_in_dicom, coarser = np.diag([-1, -1, 1, 1]) @ OFF_CENTRE, OFF_CENTRE @ np.diag([2, 2, 2, 1])
    for affine in (AFFINE, as_in_dicom, coarser):
        with pytest.raises(InputError, match="stores no orientation"):
            read_mask(mask, Grid(LIVER.shape, affine))


def test_ecat_without_a_position_is_read_as_head_first_and_supine(tmp_path):
    assert_is_the_study(exports.ecat(tmp_path / "a.v", 8))
    assert "unverified" in read(tmp_path / "a.v").facts.warnings[0]
    assert not read(exports.ecat(tmp_path / "a.v")).facts.warnings


@pytest.mark.parametrize("position", [0, 1, 2, 5])
def test_ecat_in_another_position_asks(position, tmp_path):
    with pytest.raises(InputError, match="--orientation"):
        read(exports.ecat(tmp_path / "a.v", position))


def frame_files(folder, numbers=(1, 2, 10)):
    folder.mkdir()
    return [written(nibabel.Nifti1Image, v, folder / f"f{n}.nii.gz") for n, v in zip(numbers, VALUES, strict=True)]


def test_a_file_for_each_frame_is_ordered_by_its_number(tmp_path):
    files = frame_files(tmp_path / "frames")
    for source in (files, sorted(files), tmp_path / "frames"):
        assert_is_the_study(source, **FACTS)
    assert_is_the_study(files, sidecar=exports.nifti(tmp_path / "whole.nii").with_suffix(".json"))
    for source, cause in ((files[::-1], "order"), (files[:2], "lists 3"), ([*files[:2], files[1]], "twice")):
        with pytest.raises(InputError, match=cause):
            read(source, **FACTS)


def test_both_halves_of_each_frames_pair_may_be_named(tmp_path):
    for file in frame_files(tmp_path / "frames"):
        image = nibabel.load(file)
        nibabel.save(nibabel.Nifti1Pair(image.get_fdata(), image.affine), tmp_path / f"{file.name.split('.')[0]}.img")
    assert_is_the_study(sorted(tmp_path.glob("*.*")), **FACTS)


def test_frames_with_their_own_sidecars(tmp_path):
    for frame, number in enumerate((30, 20, 10)):
        times = {"FrameTimesStart": [START[frame] - START[0]], "FrameDuration": [DURATION[frame]]}
        exports.nifti(tmp_path / f"f{number}.nii", VALUES[frame], **times)
    assert_is_the_study(tmp_path)
    assert_is_the_study(tmp_path, frames=FACTS["frames"])
