"""What every PET model in the registry must do."""

import nibabel
import numpy as np
import pytest

import tracermap
from tests import studies
from tracermap.kinetics import Status
from tracermap.kinetics.registry import PET_MODELS
from tracermap.pipelines.demo import phantoms
from tracermap.pipelines.interface import cli

SECONDS = studies.frame_seconds()
ONE_TISSUE = np.array([[0.3, 0.15, 0, 1], [0.33, 0.11, 0, 1], [0.27, 0.06, 0, 1], [0.2, 0.04, 0, 1]])
CURVES = phantoms.frame_curves(ONE_TISSUE, SECONDS)
DV = ONE_TISSUE[:, 0] / ONE_TISSUE[:, 1]
MODES = [(method, kind.value) for method in PET_MODELS.built_in for kind in PET_MODELS.load(method).inputs]


def fit(method, need, curves=CURVES, **options):
    given = {"blood": phantoms.blood_table()} if need == "blood" else {"reference": "r0"}
    return tracermap.pet(studies.curve_table(curves, SECONDS), method=method, **given, **options)


def main_values(result):
    return studies.column(result.table, list(result.table[0])[1])


@pytest.mark.parametrize("method", PET_MODELS.built_in)
def test_options_reach_the_command_line(method, capsys):
    assert cli.run(["pet", "--help"]) == 0
    shown = capsys.readouterr().out
    assert all(f"--{option.name.replace('_', '-')} " in shown for option in PET_MODELS.load(method).options)


@pytest.mark.parametrize(("method", "need"), [mode for mode in MODES if mode[0] not in ("patlak", "suvr")])
def test_recovers_one_tissue_kinetics(method, need):
    assert main_values(fit(method, need)) == pytest.approx(DV if need == "blood" else DV / DV[0], rel=0.025)


@pytest.mark.parametrize(("method", "need"), MODES)
def test_regions_have_a_deviation_and_ignore_their_order(method, need):
    curves = np.random.default_rng(0).normal(CURVES, 0.01 * CURVES)
    result, shuffled = fit(method, need, curves), fit(method, need, curves[:, [0, 3, 1, 2]])
    assert main_values(shuffled) == pytest.approx(main_values(result)[[0, 3, 1, 2]], rel=2e-3, abs=1e-6, nan_ok=True)
    assert np.all(studies.column(result.table, f"{list(result.table[0])[1]}_sd")[2:] > 0)


@pytest.mark.parametrize(("method", "need"), MODES)
def test_voxels_agree_with_the_table_and_bad_ones_get_a_status(method, need):
    image = np.broadcast_to(np.repeat(CURVES.T, 6, axis=0)[:, None, None], (24, 6, 6, len(SECONDS))).astype("f4")
    image[-1, 0, 0, 5], image[-1, 0, 1] = np.nan, 0
    reference = np.zeros(image.shape[:3], bool)
    reference[:6] = True
    given = {"blood": phantoms.blood_table()} if need == "blood" else {"reference": reference}
    result = tracermap.pet(
        nibabel.Nifti1Image(image, np.diag([3, 3, 3, 1]), extra=studies.sidecar(SECONDS)), method=method, **given
    )
    values, status = next(iter(result.maps.values())).get_fdata(), result.maps["status"].get_fdata()
    assert values[9::6, 3, 3] == pytest.approx(main_values(fit(method, need))[1:], rel=0.03, abs=1e-3)
    assert status[-1, 0, :2].tolist() == [Status.MISSING_DATA, Status.OUTSIDE_MASK]
    assert np.isnan(values[-1, 0, :2]).all()
