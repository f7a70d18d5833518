"""Therapy curves whose integrals have a closed form, and real kidneys. The benchmarks use these too."""

import csv
from itertools import groupby

import numpy as np

from tests.studies import LN2
from tracermap import dosimetry

HALF_LIVES = {"I-131": 192.5, "Lu-177": 159.5, "Y-90": 64.1, "Ho-166": 26.8, "Ac-225": 240, "At-211": 7.214}
TWELVE, FOUR, BLOOD = [0, 2, 4, 8, 12, 24, 30, 36, 48, 60, 72, 96], [4, 24, 96, 168], [0.08, 0.5, 1, 2, 4, 24, 48, 96]
# For each phase, the ranges of its amplitude and its half-life. None is what the others leave of 1, or of 0.
MIBG = [((0.4, 0.65), (30, 60)), (None, (5, 11))]
GRAVES = [((0.3, 0.8), (90, 170)), (None, (6, 14))]
RENAL_FAILURE = [(None, (45, 170))]
THREE_PHASES = [((6, 30), (25, 60)), ((100, 400), (2, 5)), ((300, 900), (0.2, 0.6))]


def uptake(washout, rise):
    return [((1, 1), washout), (None, rise)]


def errors(phases, hours, noise, nuclide, kind, count=40, **options):
    """The relative errors of many random curves, the same in deviations, and the fit."""
    rng, hours = np.random.default_rng(len(hours)), np.array(hours, float)
    amplitudes = [np.exp(rng.uniform(*np.log(each), count)) for each, _ in phases if each]
    amplitudes += [np.full(count, kind == "whole-body") - sum(amplitudes)] * (phases[-1][0] is None)
    lives = np.array([np.exp(rng.uniform(*np.log(each), count)) for _, each in phases])
    readings = np.sum(amplitudes * 0.5 ** (hours[:, None, None] / lives), axis=1)
    readings *= rng.normal(1, noise, readings.shape)
    fit = dosimetry.fit(readings, hours, HALF_LIVES[nuclide], kind=kind, **{"prior": nuclide} | options)
    truth = np.sum(amplitudes * lives, axis=0) / LN2
    return fit.values["tiac"] / truth - 1, (fit.values["tiac"] - truth) / fit.values["tiac_sd"], fit


def late_kidney_errors(data, agent):
    """As `errors`, for each real kidney's last reading alone, against the published curve through all its readings."""
    with (data / "lu177/devasia2021_kidneys.csv").open() as file:
        rows = [row for row in csv.DictReader(file) if row["patient"] != "3"]  # whose readings are erratic
    found = []
    for _, kidney in groupby(rows, lambda row: (row["patient"], row["kidney"])):
        hours, mbq, ka, ke = np.array([[*row.values()][2:] for row in kidney], float).T
        truth = np.mean(mbq / (np.exp(-ke * hours) - np.exp(-ka * hours)) * (1 / ke - 1 / ka))
        values = dosimetry.fit(mbq[-1:], hours[-1:], 159.5, prior="Lu-177", agent=agent).values
        found.append((values["tiac"] / truth - 1, (values["tiac"] - truth) / values["tiac_sd"]))
    return np.array(found)[..., 0].T
