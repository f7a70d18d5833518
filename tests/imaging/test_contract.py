"""Every reader, given the same study, must return the same values, places and times."""

import copy
import gzip
import shutil
from pathlib import Path

import gdcm
import nibabel
import numpy as np
import pytest
from pydicom import uid

import tracermap
from test_images import exports, make
from tests.imaging.checks import assert_is_the_study, read
from tracermap.imaging.errors import InputError


def encoded(syntax):
    def write(path):
        files = exports.classic()
        for dataset in files:
            if syntax.is_compressed:
                dataset.compress(syntax, generate_instance_uid=False)
            dataset.file_meta.TransferSyntaxUID = syntax
        return exports.save(files, path)

    return write


WRITERS = make.EXPORTS | {
    "implicit": encoded(uid.ImplicitVRLittleEndian),
    "deflated": encoded(uid.DeflatedExplicitVRLittleEndian),
    "rle": encoded(uid.RLELossless),
    "bids.nii.gz": exports.nifti,
    "export.zip": lambda path: Path(
        shutil.make_archive(path.with_suffix(""), "zip", exports.save(exports.classic(), path.parent / "zipped"))
    ),
}


@pytest.fixture(params=WRITERS)
def source(request, tmp_path):
    return WRITERS[request.param](tmp_path / request.param)


def test_values_places_and_times(source):
    assert_is_the_study(source)


def test_slabs_pieces_and_copies_agree_with_the_whole(source):
    series = read(source)
    whole = series.voxels.read()
    np.testing.assert_array_equal(copy.deepcopy(series.voxels.slab(slice(2, 5))).read(), whole[:, 2:5])
    np.testing.assert_array_equal(
        np.concatenate([values for *_, values in series.voxels.pieces()]), np.concatenate(whole)
    )


def test_convert_reads_back_the_same(source, tmp_path):
    tracermap.convert(source, tmp_path / "out/converted.nii.gz")
    assert_is_the_study(tmp_path / "out/converted.nii.gz")


def test_inspect_names_where_each_fact_came_from(source):
    (found,) = tracermap.inspect(source).series
    assert found["facts"]["frame_times"]["value"] == exports.START.tolist() and not found["problems"]
    assert all(found["facts"][name]["source"] for name in ("frame_times", "units", "decay_reference", "injection_time"))


def test_a_cut_off_file_is_refused(source, cli, tmp_path):
    file = min(source.iterdir()) if source.is_dir() else source
    file.write_bytes(file.read_bytes()[: file.stat().st_size * 96 // 100 - (700 if file.suffix == ".v" else 0)])
    assert "cut off" in cli.refusal("convert", source, "-o", tmp_path / "out.nii")


@pytest.mark.filterwarnings("ignore")
def test_garbled_bytes_never_give_a_traceback(source):
    file, rng = min(source.iterdir()) if source.is_dir() else source, np.random.default_rng(0)
    original, refused = np.frombuffer(file.read_bytes(), np.uint8), 0
    for _ in range(25):
        damaged = original.copy()
        damaged[rng.integers(min(len(original), 1400), size=30)] = rng.integers(256, size=30)
        file.write_bytes(damaged.tobytes())
        try:
            tracermap.load(source)
        except InputError:
            refused += 1
    assert refused


@pytest.mark.parametrize("syntax", ["JPEG2000Lossless", "JPEGLSLossless", "JPEGLosslessProcess14_1"])
def test_jpeg(syntax, tmp_path):
    padded = np.pad(exports.VALUES, [(0, 0), (0, 0), (0, 57), (0, 56)])  # the encoders want larger pictures
    for path in exports.save(exports.classic(padded), tmp_path).iterdir():
        reader, change, writer = gdcm.ImageReader(), gdcm.ImageChangeTransferSyntax(), gdcm.ImageWriter()
        reader.SetFileName(str(path))
        assert reader.Read()
        change.SetTransferSyntax(gdcm.TransferSyntax(getattr(gdcm.TransferSyntax, syntax)))
        change.SetInput(reader.GetImage())
        assert change.Change()
        writer.SetFileName(str(path))
        writer.SetFile(reader.GetFile())
        writer.SetImage(change.GetOutput())
        assert writer.Write()
    assert read(tmp_path).corrected().read()[..., :7, :8] == pytest.approx(exports.VALUES, rel=2e-4)


@pytest.mark.parametrize("name", make.EXPORTS)
def test_the_stored_test_images(name):
    assert_is_the_study(Path(make.__file__).with_name(name))


def test_absurd_dimensions_are_refused_before_any_memory_is_taken(tmp_path):
    header = nibabel.load(exports.nifti(tmp_path / "a.nii")).header
    header.set_data_shape((1000, 1000, 1000, 4000))
    (tmp_path / "a.nii.gz").write_bytes(gzip.compress(header.binaryblock + bytes(5000)))
    for source in (
        tmp_path / "a.nii.gz",
        exports.save(exports.changed(exports.classic(), Rows=60000, Columns=60000), tmp_path / "d"),
    ):
        with pytest.raises(InputError, match="cut off"):
            read(source)
