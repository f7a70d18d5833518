"""A file's kind follows from its content, whatever it is called."""

import gzip
import zipfile

import nibabel
import numpy as np
import openpyxl
import pytest
import SimpleITK as sitk

from tracermap.imaging.errors import InputError
from tracermap.imaging.sniff import Kind, kind_of

VOXELS = np.ones((4, 5, 6), "f4")


def renamed(path):
    return path.rename(path.with_name("renamed.bld"))


@pytest.mark.parametrize(
    ("image", "name", "kind"),
    [
        (nibabel.Nifti1Image, "a.nii", Kind.NIFTI),
        (nibabel.Nifti1Image, "a.nii.gz", Kind.NIFTI),
        (nibabel.Nifti2Image, "a.nii", Kind.NIFTI),
        (nibabel.MGHImage, "a.mgz", Kind.MGH),
        (nibabel.MGHImage, "a.mgh", Kind.MGH),
    ],
)
def test_volumes(tmp_path, image, name, kind):
    image(VOXELS, np.eye(4)).to_filename(tmp_path / name)
    assert kind_of(renamed(tmp_path / name)) is kind


@pytest.mark.parametrize(("image", "kind"), [(nibabel.Nifti1Pair, Kind.PAIR), (nibabel.AnalyzeImage, Kind.ANALYZE)])
def test_either_half_of_a_pair(tmp_path, image, kind):
    image(VOXELS, np.eye(4)).to_filename(tmp_path / "a.img")
    assert kind_of(tmp_path / "a.img") is kind_of(tmp_path / "a.hdr") is kind


def test_nrrd(tmp_path):
    sitk.WriteImage(sitk.GetImageFromArray(VOXELS), tmp_path / "a.nrrd")
    assert kind_of(renamed(tmp_path / "a.nrrd")) is Kind.NRRD


def test_workbooks_are_told_from_other_zips(tmp_path):
    openpyxl.Workbook().save(tmp_path / "a.xlsx")
    assert kind_of(renamed(tmp_path / "a.xlsx")) is Kind.XLSX
    for names, kind in ((["mimetype", "content.xml"], Kind.ODS), (["scan/1.dcm"], Kind.ZIP)):
        with zipfile.ZipFile(tmp_path / "a", "w") as archive:
            for name in names:
                archive.writestr(name, "x")
        assert kind_of(tmp_path / "a") is kind


@pytest.mark.parametrize(
    ("content", "kind"),
    [
        *(("time\tµCi\r\n1\t2\r\n".encode(code), Kind.TEXT) for code in ("utf-8", "utf-16", "utf-16-le", "cp1252")),
        (b"", Kind.TEXT),
        (bytes(128) + b"DICM", Kind.DICOM),
        (b"\x08\0\x05\0CS", Kind.DICOM),
        (b"MATRIX72v", Kind.ECAT),
        (b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1", Kind.XLS),
        (b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR\0\0\0\1", Kind.OTHER),
        (gzip.compress(b"time,value"), Kind.OTHER),
        (b"\x1f\x8bdamaged", Kind.OTHER),
    ],
)
def test_signatures(tmp_path, content, kind):
    (tmp_path / "a.csv").write_bytes(content)
    assert kind_of(tmp_path / "a.csv") is kind


def test_folder_and_missing_file(tmp_path):
    assert kind_of(tmp_path) is Kind.FOLDER
    with pytest.raises(InputError, match="no such file"):
        kind_of(tmp_path / "absent")
