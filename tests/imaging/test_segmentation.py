"""SEG files from an independent writer read back as they were drawn."""

import numpy as np
import pydicom
import pytest
from pydicom.sr.codedict import codes
from scipy.spatial.transform import Rotation

from test_images import exports
from tracermap.imaging.errors import InputError
from tracermap.imaging.grid import Grid
from tracermap.imaging.masks import read_mask
from tracermap.imaging.regions import union

highdicom = pytest.importorskip("highdicom")

AFFINE = exports.AFFINE.copy()
AFFINE[:3, :3] = Rotation.from_euler("xyz", [12, -20, 31], degrees=True).as_matrix() * [3, -4, 5]
SHAPE = (6, 7, 5)
"""A frame's bits do not fill whole bytes."""
LABELS = np.random.default_rng(0).integers(0, 3, SHAPE).astype("u1") * np.array([1, 0, 0, 1, 1, 0], "u1")[:, None, None]


def written(kind="BINARY", syntax=pydicom.uid.ExplicitVRLittleEndian):
    tissue, source = codes.SCT.Tissue, exports.classic(exports.VALUES[:1, ..., :5], affine=AFFINE, start=[120.0])
    segments = [highdicom.seg.SegmentDescription(n, f"s{n}", tissue, tissue, "MANUAL") for n in (1, 2, 3)]
    uids = (exports.identifier("SEG"), 8, exports.identifier("SEG", 1), 1)
    return highdicom.seg.Segmentation(source, LABELS, kind, segments, *uids, *"ab11", transfer_syntax_uid=syntax)


def read(dataset, folder):
    return read_mask(exports.save([dataset], folder), Grid(SHAPE, AFFINE)).regions


@pytest.mark.parametrize("kind", ["BINARY", "FRACTIONAL", "LABELMAP"])
@pytest.mark.parametrize("is_compressed", [False, True])
def test_each_kind_on_an_oblique_grid_with_gaps(kind, is_compressed, tmp_path):
    is_jpeg = is_compressed and kind != "BINARY"
    dataset = written(kind, pydicom.uid.JPEGLSLossless) if is_jpeg else written(kind)
    if is_compressed and not is_jpeg:
        dataset.file_meta.TransferSyntaxUID = pydicom.uid.DeflatedExplicitVRLittleEndian
    regions = read(dataset, tmp_path)
    assert [region.name for region in regions] == ["s1", "s2", "s3"]
    assert all(np.array_equal(union([region], SHAPE), region.label == LABELS) for region in regions)


def shifted(dataset):
    place = dataset.PerFrameFunctionalGroupsSequence[1].PlanePositionSequence[0]
    place.ImagePositionPatient = exports.decimals(np.array(place.ImagePositionPatient, float) + 2)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (shifted, "one regular grid"),
        (lambda dataset: dataset.PerFrameFunctionalGroupsSequence[0].pop("PlanePositionSequence"), "where each"),
        (lambda dataset: dataset.SegmentSequence.pop(0), "damaged"),
        (lambda dataset: setattr(dataset, "PixelData", dataset.PixelData[:8]), "cut off"),
    ],
)
def test_a_faulty_one_is_refused(change, cause, tmp_path):
    change(dataset := written())
    with pytest.raises(InputError, match=cause):
        read(dataset, tmp_path)
