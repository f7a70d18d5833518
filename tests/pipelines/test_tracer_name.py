"""The tracer's name reaches the curves from every format that states it, and goes into no output."""

import json
from pathlib import Path

import nibabel
import numpy as np
import pytest
from pydicom import Dataset

import tracermap
from test_images import exports as scanners
from tests import studies
from tests.imaging.checks import read
from tracermap.pipelines.demo import phantoms
from tracermap.pipelines.pet import job

SECONDS = studies.frame_seconds()
CURVE = phantoms.frame_curves(np.array([[0.3, 0.1, 0, 1]]), SECONDS)


@pytest.mark.parametrize("is_image", [False, True])
@pytest.mark.parametrize(
    ("stem", "stated", "wanted"),
    [("sub-1_trc-FDG", "Secret 12", "Secret 12"), ("sub-1_trc-FDG", "n/a", "FDG"), ("sub-1", 18, "")],
    ids=["key", "entity", "none"],
)
def test_bids(is_image, stem, stated, wanted, tmp_path, monkeypatch):
    path = tmp_path / f"{stem}_{'pet.nii' if is_image else 'tacs.tsv'}"
    path.with_suffix(".json").write_text(json.dumps(studies.sidecar(SECONDS) | {"TracerName": stated}))
    if is_image:
        nibabel.save(nibabel.Nifti1Image(np.tile(CURVE[:, 0], (2, 2, 2, 1)), np.eye(4)), path)
    else:
        studies.save_columns(path, studies.curve_table(CURVE, SECONDS))
    names, fit_study = set(), job.fit_study
    monkeypatch.setattr(job, "fit_study", lambda curves, *rest: names.add(curves.tracer) or fit_study(curves, *rest))
    tracermap.pet(path, tmp_path / "out", blood=phantoms.blood_table(), method="logan")
    assert names == {wanted}
    assert not any(b"Secret" in file.read_bytes() for file in (tmp_path / "out").iterdir())


@pytest.mark.parametrize(
    ("typed", "coded", "wanted"),
    [("FDG", "", "FDG"), ("Solution", "Fluorodeoxyglucose F^18^", "Solution; Fluorodeoxyglucose F^18^"), ("", "", "")],
)
def test_dicom(typed, coded, wanted, tmp_path):
    files, code = scanners.classic(), Dataset()
    code.CodeMeaning = coded
    for file in files:
        drug = file.RadiopharmaceuticalInformationSequence[0]
        drug.Radiopharmaceutical, drug.RadiopharmaceuticalCodeSequence = typed, [code]
    assert read(scanners.save(files, tmp_path / "dicom")).tracer == wanted


def test_ecat(tmp_path):
    """The main header holds the name in 32 bytes from byte 78."""
    content = bytearray((Path(scanners.__file__).parent / "ecat7.v").read_bytes())
    content[78:110] = b"raclopride".ljust(32, b"\0")
    (tmp_path / "a.v").write_bytes(content)
    assert read(tmp_path / "a.v").tracer == "raclopride"
