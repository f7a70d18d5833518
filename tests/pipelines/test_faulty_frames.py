"""Faults put into simulated curves are found, and sound curves are left alone."""

import re

import numpy as np
import pytest

import tracermap
from tests import studies
from tracermap.imaging.tables.pet import read_curves
from tracermap.kinetics.core.curves import Curves
from tracermap.kinetics.core.faulty_frames import faults_of_columns
from tracermap.kinetics.core.frames import Frames
from tracermap.pipelines.demo import phantoms

SECONDS = studies.frame_seconds()
FRAMES = Frames(*SECONDS.T / 60)
RATES = np.array(list(phantoms.BRAIN.values()))
CLEAN = phantoms.frame_curves(RATES, SECONDS)


def noisy(curves, share=0.01):
    return curves * np.random.default_rng(0).normal(1, share, curves.shape)


def found(curves, frames=FRAMES):
    return {fault.frame: fault for fault in faults_of_columns(Curves(curves, frames))}


def varied_rates(count):
    low, high = np.log([0.02, 0.03, 0.001, 0.001]), np.log([1, 2, 0.2, 0.1])
    return np.exp(np.random.default_rng(1).uniform(low, high, (count, 4)))


def fit(curves, **options):
    given = {} if "reference" in options else {"blood": phantoms.blood_table()}
    return tracermap.pet(studies.curve_table(curves, SECONDS), no_report=True, **given, **options)


def about_frames(result):
    return [warning for warning in result.warnings if warning.startswith("Frame")]


@pytest.mark.parametrize(
    ("frames", "factor"),
    [
        ([13], 0.92),
        ([27], 0.92),
        ([27], 1.08),
        ([33], 0.9),
        ([33], 0.1),
        ([25, 33], 0.9),
        ([26, 27], 0.9),
        ([32, 33], 0.8),
    ],
)
def test_a_shared_fault_is_found_with_its_size(frames, factor):
    curves = noisy(CLEAN)
    curves[frames] *= factor
    faults = found(curves)
    assert list(faults) == frames
    assert all(len(each.curves) == 6 and each.factor == pytest.approx(factor, rel=0.03) for each in faults.values())


def test_a_shared_fault_is_taken_out_of_a_noisy_column_but_not_a_sound_one():
    curves = np.column_stack([noisy(CLEAN), noisy(CLEAN[:, 0], 0.15)])
    curves[30, 1:] *= 0.85
    assert found(curves)[30].curves == (1, 2, 3, 4, 5, 6)


@pytest.mark.parametrize("share", [0, 0.03, 0.1, 0.3])
def test_hundreds_of_sound_curves_raise_no_alarm(share):
    assert not found(noisy(phantoms.frame_curves(varied_rates(200), SECONDS, 5, 0.03), share))


def test_fast_washout_is_no_fault():
    assert not found(np.exp(-np.outer(FRAMES.mid, np.geomspace(0.01, 1, 20))) + 0.002)


@pytest.mark.parametrize("minute", [12, 33, 52])
def test_a_second_injection_and_a_displacement_are_no_faults(minute):
    first = phantoms.frame_curves(varied_rates(12), SECONDS)
    since = np.maximum(SECONDS - 60 * minute, 0)
    after, second = since[:, 1] > 0, np.zeros_like(first)
    second[after] = (
        phantoms.frame_curves(varied_rates(12), since[after]) * np.diff(since[after]) / np.diff(SECONDS[after])
    )
    displaced = first * (0.5 + 0.5 * np.exp(-0.15 * np.maximum(FRAMES.mid - minute, 0)))[:, None]
    assert not found(noisy(first + second)) and not found(noisy(displaced))


@pytest.mark.parametrize("options", [{"method": "ma1"}, {"method": "2tcm"}, {"method": "srtm", "reference": "r4"}])
def test_a_low_last_frame_gives_the_result_without_it(options):
    curves = noisy(CLEAN)
    curves[-1] *= 0.8
    result, name = fit(curves, **options), "dvr" if "reference" in options else "dv"
    assert studies.column(result.table, name) == pytest.approx(
        studies.column(fit(curves, end="80min", **options).table, name)
    )
    assert re.match(r"Frame 34 \(80 to 90 min\) is (19|20|21)% below .* every column", *about_frames(result))
    assert not about_frames(fit(curves, faulty_frames="keep", **options))


def test_one_columns_fault_moves_no_other_unless_it_is_the_reference():
    sound, options = noisy(CLEAN), {"method": "ma1", "t_star": "30min"}
    curves = sound.copy()
    curves[-1, 4] *= 0.6
    result = fit(curves, **options)
    ratios = studies.column(result.table, "dv") / studies.column(fit(sound, **options).table, "dv")
    assert np.delete(ratios, 4) == pytest.approx(1) and ratios[4] == pytest.approx(1, abs=0.03)
    assert "in r4, and was left out there" in about_frames(result)[0]
    assert [fits.frames.end[-1] for fits in fit(curves, reference="r4", **options).fits] == [80]


@pytest.mark.parametrize(
    "part", [np.s_[:, :, :], np.s_[:, :, 18:], np.s_[:, :, 14:15], np.s_[:18, :, :], np.s_[:18, :20, :15]], ids=str
)
def test_an_images_faulty_frame_is_found_in_any_part_and_keeps_its_number(head, part):
    image = head.image.copy()
    image[..., 20], image[*part, 29] = 0, 0.8 * image[*part, 29]
    options = {"blood": phantoms.blood_table(), "method": "logan", "motion": "off", "no_report": True}
    result = tracermap.pet(studies.pet_image(head, image), **options)
    assert [warning[:8] for warning in about_frames(result)] == ["Frame 21", "Frame 30"]
    assert len(result.fits[0].frames) == 32


def test_real_tables_have_only_their_two_true_faults(data):
    """In both, all six regions jump in one early frame."""
    faulty = {}
    for path in [
        *data.glob("pbr28/*/tacs.tsv"),
        *data.glob("fdg-total-body/*_tacs.tsv"),
        *data.glob("mc1/sub-0*/*_tacs.tsv"),
    ]:
        table = read_curves(path)
        start = table.timeline.start[:, 0] / 60
        if faults := found(table.values, Frames(start, start + table.timeline.duration[:, 0] / 60)):
            faulty[path.parent.name] = list(faults)
    assert faulty == {"xehk_1": [17], "xehk_2": [16]}
