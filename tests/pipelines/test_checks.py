"""A run lists each check that applied to it, and how it ended."""

import numpy as np
import pytest

import tracermap
from tests import studies
from tracermap.pipelines.demo import phantoms
from tracermap.pipelines.report.banner import Banner
from tracermap.pipelines.results.checks import findings


def outcomes(result):
    return {each.check: each.outcome for each in findings(result.record.results)}


def level(result):
    return Banner(result.warnings, findings(result.record.results)).level


@pytest.mark.parametrize(
    ("options", "check", "outcome", "expected"),
    [
        ({}, "Motion", "passed", "passed"),
        ({"motion": "off"}, "Motion", "off", "incomplete"),
        ({"faulty_frames": "keep"}, "Faulty frames", "off", "incomplete"),
    ],
)
def test_a_check_that_is_off_is_no_all_clear(options, check, outcome, expected, head):
    result = tracermap.pet(
        studies.pet_image(head), blood=phantoms.blood_table(), method="logan", no_report=True, **options
    )
    assert (outcomes(result)[check], level(result)) == (outcome, expected)


def test_too_few_frames_to_check_are_not_said_to_have_been_checked(head):
    curves = phantoms.frame_curves(np.array(list(phantoms.BRAIN.values())), head.seconds)
    result = tracermap.pet(studies.curve_table(curves[-5:], head.seconds[-5:]), reference="r4", method="suvr")
    assert outcomes(result)["Faulty frames"] == "could not run" and "Motion" not in outcomes(result)
    assert level(result) == "incomplete" and "was checked" not in " ".join(result.record.methods)


def test_dose_is_no_better_checked_than_its_tia(torso, tmp_path):
    tracermap.tia(**studies.scans(torso), register="off", method="mono", out=tmp_path / "tia", no_report=True)
    dose = tracermap.dose(tmp_path / "tia", method="local", no_report=True)
    assert outcomes(dose)["Registration"] == "off" and level(dose) != "passed"


def test_a_fit_of_two_readings_cannot_be_checked():
    result = tracermap.tia(studies.fraction_table(np.array([1.0, 48]), [0.95, 0.1]), nuclide="I-131", method="mono")
    assert outcomes(result)["Shape of the curves"] == "could not run" and level(result) == "incomplete"
