"""A status gets a warning where it concerns the organ that is measured."""

import nibabel
import numpy as np
import pytest

import tracermap
from tests import studies
from tracermap.pipelines.demo import phantoms

SECONDS = studies.frame_seconds()
SOUND, TRAPPED, SCALP = phantoms.frame_curves(
    np.array([[0.25, 0.14, 0.03, 0.03], [0.25, 0.14, 0.05, 0], [0.02, 0.05, 0.05, 0]]), SECONDS
).T
OPTIONS = {"blood": phantoms.blood_table(), "method": "2tcm", "delay": "0s", "blood_volume": 0, "no_report": True}


def run(slices, **options):
    image = np.tile(slices, (4, 4, 1, 1)).astype("f4")
    source = nibabel.Nifti1Image(image, np.diag([4, 4, 4, 1]), extra=studies.sidecar(SECONDS))
    return tracermap.pet(source, **OPTIONS, **options)


def about_statuses(result):
    return [warning for warning in result.warnings if "have status" in warning]


@pytest.mark.parametrize(("odd", "count", "warns"), [(SCALP, 30, False), (TRAPPED, 4, True), (TRAPPED, 1, False)])
def test_voxels_count_by_their_early_uptake(odd, count, warns):
    result = run([SOUND] * 20 + [odd] * count)
    assert (result.maps["status"].get_fdata()[..., 20:] > 1).all()
    assert bool(about_statuses(result)) == warns


@pytest.mark.parametrize(("voxels", "warns"), [(3, False), (16, True)])
def test_a_tiny_region_of_an_atlas_keeps_its_status_without_a_warning(voxels, warns):
    labels = np.tile(np.arange(1, 42), (16, 1))
    labels[voxels:, -1] = 0
    result = run([SOUND] * 40 + [TRAPPED], regions=labels.reshape(4, 4, -1))
    assert result.table[-1]["status"] and bool(about_statuses(result)) == warns


@pytest.mark.parametrize(
    ("others", "name", "curve", "warns"),
    [
        (40, "Left-vessel", TRAPPED, False),
        (40, "empty", np.nan * SOUND, False),
        (40, "scalp", SCALP, False),
        (40, "Left-Putamen", TRAPPED, True),
        (5, "lung", SCALP, True),
    ],
)
def test_a_tables_minor_columns(others, name, curve, warns):
    table = studies.curve_table(np.tile(SOUND, (others, 1)).T, SECONDS) | {f"{name} [Bq/mL]": np.r_[0, curve[1:]]}
    result = tracermap.pet(table, **OPTIONS)
    assert result.table[-1]["status"] and bool(about_statuses(result)) == warns
