"""Each model against the closed form or simulation that is particular to it."""

import numpy as np
import pytest

import tracermap
from tests import studies
from tracermap.kinetics import Curve, Frames
from tracermap.pipelines.demo import phantoms

SECONDS = studies.frame_seconds()


def fit(rates, *, delay_s=0.0, volume=0.0, **options):
    table = studies.curve_table(phantoms.frame_curves(np.array(rates), SECONDS, delay_s, volume), SECONDS)
    return tracermap.pet(table, **({} if "reference" in options else {"blood": phantoms.blood_table()}), **options)


def test_integrals_and_convolutions_of_a_ramp_are_exact():
    frames, rates = Frames(np.array([0.0, 1, 5]), np.array([1.0, 3, 9])), np.array([1e-3, 0.2, 5])
    ramp = Curve(np.array([0.0, 10]), np.array([0.0, 10]))

    def mean(antiderivative):
        return (antiderivative(frames.end[:, None]) - antiderivative(frames.start[:, None])) / frames.duration[:, None]

    assert ramp.means(frames) == pytest.approx(frames.mid)
    assert ramp.integral_means(frames) == pytest.approx(mean(lambda t: t**3 / 6)[:, 0])
    exact = mean(lambda t: t**2 / (2 * rates) - t / rates**2 - np.exp(-rates * t) / rates**3)
    assert ramp.convolved(rates, frames) == pytest.approx(exact, rel=1e-5)


@pytest.mark.parametrize("seed", range(3))
def test_two_tissue_rate_constants_delay_and_blood_volume(seed):
    rng = np.random.default_rng(seed)
    rates, delay = rng.uniform([0.15, 0.1, 0.03, 0.02], [0.4, 0.2, 0.08, 0.04], (3, 4)), rng.uniform(-10, 20)
    result = fit(rates, delay_s=delay, volume=0.05, method="2tcm")
    found = np.column_stack([studies.column(result.table, name) for name in ("k1", "k2", "k3", "k4")])
    assert found == pytest.approx(rates, rel=0.04)
    assert float(result.record.settings["delay"]["value"][:-1]) == pytest.approx(delay, abs=1)
    assert result.record.settings["blood_volume"]["value"] == pytest.approx(0.05, abs=0.005)


def test_patlak_gives_the_influx_constant():
    row = fit([[0.1, 0.15, 0.08, 0]], method="patlak", t_star="40min").table[0]
    assert row["ki"] == pytest.approx(0.1 * 0.08 / 0.23, rel=0.01)


def test_srtm_gives_delivery_and_efflux():
    row = fit([[0.3, 0.15, 0, 1], [0.24, 0.05, 0, 1]], method="srtm", reference="r0").table[1]
    assert [row["dvr"], row["bpnd"], row["r1"], row["k2"]] == pytest.approx([2.4, 1.4, 0.8, 0.12], rel=0.01)


def test_k2_of_the_reference_is_estimated():
    result = fit([[0.3, 0.15, 0, 1], [0.24, 0.05, 0, 1]], method="mrtm2", reference="r0")
    assert float(result.record.settings["k2_ref"]["value"].removesuffix("/min")) == pytest.approx(0.15, rel=0.02)


def test_suvr_is_the_ratio_of_late_means():
    curves = phantoms.frame_curves(np.array([[0.3, 0.15, 0, 1], [0.24, 0.05, 0, 1]]), SECONDS)[-3:].mean(axis=0)
    row = fit([[0.3, 0.15, 0, 1], [0.24, 0.05, 0, 1]], method="suvr", reference="r0", t_star="60min").table[1]
    assert row["suvr"] == pytest.approx(curves[1] / curves[0])


@pytest.mark.parametrize("method", ["logan", "ma1", "2tcm"])
def test_regional_deviations_match_the_scatter(method):
    exact = phantoms.frame_curves(np.array([[0.25, 0.12, 0.05, 0.04]]), SECONDS)
    spread = 2 * np.sqrt(1000 * exact * np.exp(0.034 * SECONDS.mean(axis=1, keepdims=True) / 60) / np.diff(SECONDS))
    table = studies.curve_table(np.random.default_rng(0).normal(exact, spread, (len(SECONDS), 150)), SECONDS)
    rows = tracermap.pet(table, blood=phantoms.blood_table(), method=method, nuclide="C-11").table
    assert 0.4 < np.median(studies.column(rows, "dv_sd")) / studies.column(rows, "dv").std() < 2


def test_suvr_of_a_column_that_lacks_a_late_frame_is_against_the_same_frames():
    reference = phantoms.frame_curves(np.array([[0.3, 0.15, 0, 1]]), SECONDS)
    curves = reference * [1, 2]
    curves[-1, 1] = np.nan
    rows = tracermap.pet(studies.curve_table(curves, SECONDS), method="suvr", reference="r0", t_star="60min").table
    assert rows[1]["suvr"] == pytest.approx(2, rel=1e-3)
