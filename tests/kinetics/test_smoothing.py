import numpy as np
import pytest

from tracermap.kinetics import arterial_input

DENSE = np.r_[np.arange(0, 120, 3), 150, 180, 240, 300, 450, np.arange(600, 5401, 600)] / 60
SPARSE = np.array([0.3, 0.4, 0.5, 0.65, 0.8, 1, 1.25, 1.5, 2, 3, 5, 10, 15, 20, 30, 50, 70, 90])


def bolus(minutes):
    """Feng's input function."""
    t = np.maximum(minutes - 0.3, 0)
    return (851 * t - 42.7) * np.exp(-4.1 * t) + 21.9 * np.exp(-0.12 * t) + 20.8 * np.exp(-0.0104 * t)


def sampled(shape, minutes, noise, rng):
    """The input from noisy plasma and whole blood, whose ratio drifts."""
    plasma, blood = shape(minutes) * rng.normal(1, noise, (2, len(minutes)))
    return arterial_input(minutes, plasma, whole_blood=blood * (0.84 - 0.12 * np.exp(-minutes / 25)))


def errors(shape, minutes, noise=0.04):
    """Relative errors after the start, as (draws, samples)."""
    rng, at = np.random.default_rng(0), minutes[minutes > 0.45]
    return at, np.array([sampled(shape, minutes, noise, rng).curve(at) / shape(at) - 1 for _ in range(20)])


@pytest.mark.parametrize("minutes", [DENSE, SPARSE])
def test_exact_samples_are_interpolated(minutes):
    found = sampled(bolus, minutes, 0, np.random.default_rng(0))
    assert found.curve(minutes) == pytest.approx(bolus(minutes), rel=1e-9, abs=1e-9)


@pytest.mark.parametrize(("minutes", "bound"), [(DENSE, 0.02), (SPARSE, 0.032)])
def test_noise_falls_and_the_peak_stays(minutes, bound):
    at, error = errors(bolus, minutes)
    assert np.sqrt(np.mean(error[:, at > 1] ** 2)) < bound
    assert abs(error[:, np.argmax(bolus(at))].mean()) < 0.015


@pytest.mark.parametrize(
    "shape",
    [lambda t: bolus(t) + 0.5 * bolus(t - 40), lambda t: 0.3 * bolus(t) + 60 * -np.expm1(-t / 25)],
    ids=["second bolus", "bolus and infusion"],
)
def test_real_features_stay(shape):
    _, error = errors(shape, np.union1d(DENSE, [38, 40.5, 41, 42, 43, 45]))
    assert np.abs(error.mean(axis=0)).max() < 0.03


def test_whole_blood_is_smoothed_and_the_samples_are_kept():
    blood = 0.8 * bolus(DENSE) * np.random.default_rng(0).normal(1, 0.05, len(DENSE))
    found, late = arterial_input(DENSE, bolus(DENSE), whole_blood=blood), DENSE[DENSE > 1]
    assert np.std(found.whole_blood(late) / bolus(late) / 0.8) < 0.03
    assert found.samples["whole_blood"][1] == pytest.approx(blood)
