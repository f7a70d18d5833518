"""What we assume of pydicom below its everyday interface, and that our own bugs do not pass for damaged files."""

import numpy as np
import pydicom
import pytest
from pydicom import uid

import tracermap
from test_images import exports, make
from tracermap.imaging.dicom import catalogue
from tracermap.imaging.dicom.header import TAGS, HeaderReader
from tracermap.imaging.formats import ecat, volumes
from tracermap.imaging.grid import Grid


@pytest.mark.parametrize("syntax", [uid.ImplicitVRLittleEndian, uid.ExplicitVRLittleEndian])
@pytest.mark.parametrize("side", [8, 800])
def test_the_quick_header_is_what_dcmread_gives(syntax, side, tmp_path):
    dataset = exports.classic(np.random.default_rng(0).uniform(1, 9, (3, 2, side, side)))[0]
    dataset.file_meta.TransferSyntaxUID = syntax
    (path,) = exports.save([dataset], tmp_path).iterdir()
    header, whole = HeaderReader().read(path, path), pydicom.dcmread(path)
    expected = {keyword: whole[tag].value for keyword, tag in TAGS.items() if tag in whole}
    pixels = expected.pop("PixelData")
    assert len(expected) > 15 and header.values == {
        keyword: tuple(value) if isinstance(value, pydicom.multival.MultiValue) else value
        for keyword, value in expected.items()
    }
    assert path.read_bytes()[header.pixel_offset :][: header.pixel_bytes] == pixels


def test_a_header_does_not_depend_on_the_files_read_before_it(tmp_path):
    rng, paths = np.random.default_rng(0), []
    syntaxes = [uid.ImplicitVRLittleEndian, uid.ExplicitVRLittleEndian, uid.DeflatedExplicitVRLittleEndian]
    for number, dataset in enumerate(exports.classic(rng.uniform(1, 9, (3, 80, 16, 16)))):
        dataset.file_meta.TransferSyntaxUID = syntaxes[rng.choice(3, p=[0.45, 0.45, 0.1])]
        dataset.RescaleIntercept = rng.choice(["0", "1", "12.5"], p=[0.9, 0.05, 0.05])
        dataset.SOPClassUID = uid.CTImageStorage if rng.random() < 0.1 else dataset.SOPClassUID
        dataset["RadiopharmaceuticalInformationSequence"].is_undefined_length = rng.random() < 0.5
        if rng.random() < 0.1:
            del dataset.Units
        dataset.save_as(path := tmp_path / f"{number}.dcm", enforce_file_format=True)
        if rng.random() < 0.1 and dataset.file_meta.TransferSyntaxUID != syntaxes[2]:
            path.write_bytes(path.read_bytes()[: -rng.integers(1, 500)])
        paths.append(path)
    reader = HeaderReader()
    assert [reader.read(path, path) for path in paths] == [HeaderReader().read(path, path) for path in paths]


@pytest.mark.parametrize("bug", [AttributeError, KeyError, TypeError, ValueError])
@pytest.mark.parametrize(
    ("kind", "owner", "name"),
    [
        ("classic", catalogue, "arrange"),
        ("classic", catalogue, "read_scale"),
        ("nifti", volumes, "_shape"),
        ("ecat", Grid, "checked"),
        ("ecat", ecat, "_timeline"),
    ],
)
def test_a_bug_in_a_reader_is_not_blamed_on_the_file(kind, owner, name, bug, tmp_path, monkeypatch):
    def broken(*_):
        raise bug("ours")

    writers = {
        "classic": lambda: exports.save(exports.classic(), tmp_path),
        "nifti": lambda: exports.nifti(tmp_path / "a.nii"),
    }
    source = (
        writers[kind]()
        if kind in writers
        else next(write(tmp_path / n) for n, write in make.EXPORTS.items() if n.endswith(".v"))
    )
    monkeypatch.setattr(owner, name, broken)
    with pytest.raises(bug, match="ours") as caught:
        tracermap.load(source)
    assert type(caught.value) is bug
