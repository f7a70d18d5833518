import json

import nibabel
import numpy as np
import pytest

from test_images import exports
from test_images.exports import DURATION, RATE, START, VALUES
from tests.imaging.checks import assert_is_the_study, read
from tracermap.imaging.errors import InputError

FRAMES = "".join(f"{start:g}\t{start + length:g}\n" for start, length in zip(START, DURATION, strict=True))
NO_TIMES = dict.fromkeys(("FrameTimesStart", "FrameDuration", "InjectionStart")) | {"ImageDecayCorrectionTime": 0}


@pytest.mark.parametrize(
    ("factor", "sidecar"),
    [
        (1e-3, {"Units": "kBq/ml"}),
        (1, {"Units": "BQML"}),
        (np.exp(-RATE * START[0]), {"ImageDecayCorrectionTime": 0}),
        (np.exp(-RATE * (START + exports.average_time(DURATION))), {"ImageDecayCorrected": False}),
    ],
)
def test_units_and_decay_references(factor, sidecar, tmp_path):
    assert_is_the_study(exports.nifti(tmp_path / "a.nii", VALUES * np.reshape(factor, (-1, 1, 1, 1)), **sidecar))


@pytest.mark.parametrize(
    ("sidecar", "cause"),
    [
        ({"FrameDuration": [60, 300, 900]}, "look like end times"),
        ({"FrameTimesStart": [0, 60]}, "lists 2"),
        ({"InjectionStart": None}, "--injected-at"),
        ({"Units": None}, "--units"),
        ({"Units": "cps"}, "not an activity concentration"),
        ({"ImageDecayCorrected": None}, "--decay-corrected-to"),
    ],
)
def test_what_a_sidecar_leaves_open_is_not_guessed(sidecar, cause, tmp_path):
    with pytest.raises(InputError, match=cause):
        assert_is_the_study(exports.nifti(tmp_path / "a.nii", **sidecar))


def test_dcm2niix_sidecar_with_the_injection_given(tmp_path):
    path = exports.nifti(
        tmp_path / "a.nii",
        VALUES * np.exp(-RATE * START[0]),
        TimeZero=None,
        InjectionStart=None,
        SeriesTime="10:02:00",
        ImageDecayCorrectionTime=0,
    )
    assert_is_the_study(path, injected_at="10:00:00")


def test_frame_table_and_sif(tmp_path):
    path = exports.nifti(tmp_path / "a.nii", **NO_TIMES)
    (tmp_path / "frames.tsv").write_text(f"frame_start\tframe_end\n{FRAMES}")
    assert_is_the_study(path, frames=tmp_path / "frames.tsv")
    (tmp_path / "a.sif").write_text("01/03/2024 10:00:00 3 4 1\n" + FRAMES.replace("\n", " 1000 10\n"))
    assert_is_the_study(path)


def test_runs_are_joined_with_their_gaps(tmp_path):
    starts = START + np.array([0, 0, 1800])
    runs = [
        exports.nifti(
            tmp_path / f"run{n}.nii",
            VALUES[part] * np.exp(-RATE * starts[part][0]),
            InjectionStart=-starts[part][0],
            FrameTimesStart=(starts[part] - starts[part][0]).tolist(),
            FrameDuration=DURATION[part].tolist(),
            ImageDecayCorrectionTime=0,
        )
        for n, part in enumerate((slice(2, 3), slice(0, 2)))
    ]
    assert_is_the_study(runs, starts)


def test_sidecars_are_inherited(tmp_path):
    (tmp_path / "sub-1/pet").mkdir(parents=True)
    (tmp_path / "dataset_description.json").write_text("{}")
    (tmp_path / "pet.json").write_text(json.dumps({"Units": "kBq/mL", "InjectionStart": 999}))
    assert_is_the_study(exports.nifti(tmp_path / "sub-1/pet/sub-1_pet.nii", VALUES / 1000, Units=None))


def test_the_sform_wins_and_an_image_with_no_form_is_refused(tmp_path):
    image = nibabel.load(exports.nifti(tmp_path / "a.nii"))
    image = nibabel.Nifti1Image(image.get_fdata().copy(), None)
    nibabel.save(image, tmp_path / "a.nii.gz")
    with pytest.raises(InputError, match="orientation is unknown"):
        read(tmp_path / "a.nii.gz")
    image.set_qform(np.eye(4), 1)
    image.set_sform(exports.AFFINE, 2)
    nibabel.save(image, tmp_path / "a.nii.gz")
    assert_is_the_study(tmp_path / "a.nii.gz")
