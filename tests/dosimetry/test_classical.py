import numpy as np
import pytest
from scipy.optimize import least_squares

import tracermap
from tests import studies
from tests.studies import LN2
from tracermap.kinetics import Status

HOURS = np.array([1.0, 4, 10, 24, 48, 72, 120, 168])
CURVES = {
    "mono": (0.02 * 0.5 ** (HOURS / 40), 0.02 * 40 / LN2),
    "bi": (0.01 * 0.5 ** (HOURS / 70) + 0.03 * 0.5 ** (HOURS / 5), (0.7 + 0.15) / LN2),
    "uptake": (0.02 * (0.5 ** (HOURS / 60) - 0.5 ** (HOURS / 2)), 0.02 * 58 / LN2),
}


def fit(method, readings, hours=HOURS, **options):
    return tracermap.tia(studies.fraction_table(hours, readings), nuclide="Lu-177", method=method, **options).table[0]


@pytest.mark.parametrize("name", CURVES)
@pytest.mark.parametrize("method", [None, "aicc", "aicc-weighted", "f-test"])
def test_exact_curves_give_their_class_and_integral(name, method):
    row = fit(method or name, CURVES[name][0])
    assert row["model"] == name and row["tiac_h"] == pytest.approx(CURVES[name][1], rel=1e-3)


@pytest.mark.parametrize("seed", range(5))
def test_the_unweighted_fit_is_the_least_squares_one(seed):
    readings = CURVES["bi"][0] * np.random.default_rng(seed).normal(1, 0.03, len(HOURS))
    a, slow, b, fast = least_squares(
        lambda p: p[0] * 0.5 ** (HOURS / p[1]) + p[2] * 0.5 ** (HOURS / p[3]) - readings,
        [0.01, 70, 0.03, 5],
        x_scale="jac",
        gtol=1e-15,
    ).x
    assert fit("bi", readings, unweighted=True)["tiac_h"] == pytest.approx((a * slow + b * fast) / LN2, rel=5e-3)


def test_no_curve_falls_more_slowly_than_the_nuclide_decays():
    row = fit("mono", np.full(len(HOURS), 0.01))
    assert row["status"] == Status.RATE_AT_BOUND and row["effective_half_life_h"] == pytest.approx(6.647 * 24)


def test_trapezoid_with_its_tail():
    row = fit("trapezoid", [0.02, 0.02, 0.01], np.array([4.0, 24, 74]))
    assert row["tiac_h"] == pytest.approx(0.04 + 0.4 + 0.75 + 0.01 * 50 / LN2)


def test_hanscheid_is_exact_at_one_half_life():
    assert fit("hanscheid", [0.01], np.array([96.0]))["tiac_h"] == pytest.approx(0.02 * 96 / LN2)


@pytest.mark.parametrize(("method", "points"), [("mono", 1), ("uptake", 2), ("bi", 3), ("aicc", 3), ("trapezoid", 1)])
def test_too_few_points_are_named(method, points):
    with pytest.raises(tracermap.InputError, match="too few points"):
        fit(method, CURVES["mono"][0][:points], HOURS[:points])


@pytest.mark.parametrize("method", ["mono", "uptake", "aicc", "trapezoid"])
def test_voxels_without_noise(method):
    torso = studies.phantoms.torso(
        (16, 16, 16), noise=0, hours=tuple(HOURS), kinetics=np.tile([300, 40, -(method == "uptake"), 1], (5, 1))
    )
    found = studies.score(torso, tracermap.tia(**studies.scans(torso), method=method, register="off"), "tiac")
    assert found["rmse"] < (4 if method == "trapezoid" else 1)
