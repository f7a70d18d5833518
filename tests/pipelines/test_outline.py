"""PET's automatic mask, on bodies whose tissue is known because it was painted."""

import nibabel
import numpy as np
import pytest
from scipy import ndimage

import tracermap
from tests import studies
from tracermap.pipelines.demo import phantoms

SECONDS = studies.frame_seconds(60)
CURVE = phantoms.frame_curves(np.array([[0.1, 0.1, 0.02, 0.02]]), SECONDS)[:, 0]
X, Y, Z = np.ogrid[-32:32, -20:20, -12:12]


def trunk(bladder=30):
    """Levels of a trunk that the first and last slices cut, with a lung, and an arm apart from it."""
    levels = np.zeros((64, 40, 24))
    levels[np.broadcast_to((X / 19) ** 2 + (Y / 14) ** 2 < 1, levels.shape)] = 0.3  # fat
    levels[np.broadcast_to((X / 16) ** 2 + (Y / 11) ** 2 < 1, levels.shape)] = 1
    levels[np.broadcast_to((X - 27) ** 2 + Y**2 < 10, levels.shape)] = 0.7
    levels[((X + 7) ** 2 + Y**2 < 40) & (Z > 0)] = 0.03
    levels[(X - 6) ** 2 + Y**2 + (Z + 5) ** 2 < 25] = bladder
    return levels


def kept(levels, *, noise=0.3, mm=8.0):
    rng = np.random.default_rng(0)
    values = levels[..., None] * CURVE * rng.gamma(noise**-2, noise**2, (*levels.shape, len(CURVE)))
    image = nibabel.Nifti1Image(values.astype("f4"), np.diag([mm, mm, mm, 1]), extra=studies.sidecar(SECONDS))
    result = tracermap.pet(image, reference=levels == 1, method="suvr", motion="off", no_report=True)
    return result.maps["status"].get_fdata() != 1


@pytest.mark.parametrize("bladder", [1, 30, 3000])
def test_air_that_is_not_zero_is_dropped_and_all_tissue_kept(bladder):
    levels = trunk(bladder)
    mask = kept(np.where(levels > 0, levels, 0.04))
    assert mask[levels > 0].all()
    assert not mask[~ndimage.binary_dilation(levels > 0, iterations=2)].any()


def test_a_crop_without_air_is_kept_whole():
    assert kept(trunk()[20:44, 14:26]).all()


def test_a_dim_organ_that_touches_the_border_is_kept():
    assert kept(np.repeat([1, 0.02, 1, 2], 4)[:, None, None] * np.ones((1, 5, 5))).all()


def test_a_clear_curve_is_kept_wherever_it_lies():
    assert kept(np.repeat([0.02, 1, 1, 2], 4)[:, None, None] * np.ones((1, 5, 5)), noise=0.02).all()
