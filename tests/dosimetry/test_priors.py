"""Curves that break the priors' assumptions. The truth is the closed form of each sum of exponentials."""

import numpy as np
import pytest

from tests.studies import LN2
from tests.washouts import (
    BLOOD,
    FOUR,
    GRAVES,
    HALF_LIVES,
    MIBG,
    RENAL_FAILURE,
    THREE_PHASES,
    TWELVE,
    errors,
    late_kidney_errors,
    uptake,
)
from tracermap import dosimetry
from tracermap.dosimetry.time_activity import agents
from tracermap.kinetics import ModelError, Status

NARROW = {"curves": [{"class": "mono", "half_life_h": [29.5, 30.5]}]}


@pytest.mark.parametrize(
    ("phases", "hours", "nuclide", "kind", "options", "tolerance"),
    [
        (MIBG, TWELVE, "I-131", "whole-body", {}, 0.02),
        (MIBG, TWELVE, "I-131", "whole-body", {"agent": "nai"}, 0.03),
        (MIBG, TWELVE, "I-131", "whole-body", {"prior": NARROW}, 0.03),
        (THREE_PHASES, BLOOD, "Lu-177", "blood", {}, 0.03),
        (uptake((22, 40), (0.5, 2)), [1, 4, 24, 48, 72], "Y-90", "organ", {}, 0.03),
        (uptake((40, 90), (0.5, 2.8)), FOUR, "Lu-177", "organ", {}, 0.01),
        (uptake((82, 130), (2.7, 5)), FOUR, "Lu-177", "organ", {}, 0.02),
    ],
)
def test_exact_readings_win(phases, hours, nuclide, kind, options, tolerance):
    assert np.abs(errors(phases, hours, 0, nuclide, kind, **options)[0]).max() < tolerance


@pytest.mark.parametrize(
    ("phases", "hours", "nuclide", "kind", "options"),
    [
        (MIBG, [0, 24, 48], "I-131", "whole-body", {}),
        (MIBG, TWELVE, "I-131", "whole-body", {"agent": "mibg"}),
        (GRAVES, [0, 24, 48], "I-131", "whole-body", {}),
        (GRAVES, [0, 24, 48], "I-131", "whole-body", {"agent": "nai-thyroid"}),
        (RENAL_FAILURE, [0, 2, 6, 24], "I-131", "whole-body", {"agent": "nai"}),
        (RENAL_FAILURE, [0, 6, 24, 48, 96], "I-131", "whole-body", {"prior": NARROW}),
        (THREE_PHASES, BLOOD, "Lu-177", "blood", {}),
        (uptake((90, 155), (15, 50)), FOUR, "Lu-177", "organ", {}),
        (uptake((135, 159), (1, 5)), FOUR, "Lu-177", "organ", {"agent": "dotatate"}),
        (uptake((40, 130), (1, 5)), [4], "Lu-177", "organ", {}),
        (uptake((30, 220), (0.2, 10)), [4, 24, 144], "Ac-225", "organ", {}),
        (uptake((2, 7), (0.1, 1)), [1, 4, 12, 24], "At-211", "organ", {}),
    ],
)
def test_the_deviation_covers_the_truth(phases, hours, nuclide, kind, options):
    assert np.mean(np.abs(errors(phases, hours, 0.05, nuclide, kind, **options)[1]) < 2) >= 0.85


def test_noisy_readings_mostly_overrule_a_wrong_agent():
    error, deviations, _ = errors(MIBG, TWELVE, 0.05, "I-131", "whole-body", agent="nai")
    assert np.median(error) < 0.15 and np.mean(np.abs(deviations) < 2.5) >= 0.85


def test_blood_is_reported_with_its_three_phases():
    hours = np.array(BLOOD)
    readings = 600 * 0.5 ** (hours / 0.35) + 250 * 0.5 ** (hours / 2.8) + 12 * 0.5 ** (hours / 35)
    fit = dosimetry.fit(readings, hours, 159.5, kind="blood", agent="psma")
    lives = [fit.values[f"{phase}_half_life_h"].item() for phase in ("early", "middle", "effective")]
    assert lives == pytest.approx([0.35, 2.8, 35], rel=0.1) and fit.status == Status.FITTED
    assert fit.predict(hours)[:, 0] == pytest.approx(readings, rel=0.03)


@pytest.mark.parametrize("nuclide", ["Y-90", "Ho-166"])
@pytest.mark.parametrize("hours", [[1], [48], [2, 40]])
def test_microspheres_only_decay(nuclide, hours):
    life = HALF_LIVES[nuclide]
    fit = dosimetry.fit(0.5 ** (np.array(hours) / life), hours, life, prior=nuclide)
    assert fit.values["tiac"] == pytest.approx(life / LN2, rel=0.01)


@pytest.mark.parametrize(("agent", "status"), [(None, Status.FITTED), ("microspheres", Status.OUTSIDE_PRIOR)])
def test_yttrium_that_clears_is_not_held_in_place(agent, status):
    error, deviations, fit = errors([((1, 1), (25, 42))], [2, 24, 48, 72], 0.03, "Y-90", "organ", agent=agent)
    assert abs(np.median(error)) < 0.04 and np.mean(np.abs(deviations) < 2) >= 0.9
    assert np.mean(fit.status == status) >= 0.9


def test_an_agents_half_lives_follow_the_nuclide():
    """A kidney with DOTATATE's 52 h under Lu-177 has 35 h under Y-90."""
    fit = dosimetry.fit([0.5 ** (72 / 35)], [72], 64.1, agent="DOTATOC")
    assert fit.values["tiac"] == pytest.approx(35 / LN2, rel=0.08)


@pytest.mark.parametrize("agent", [None, "dotatate"])
def test_one_late_reading_of_real_kidneys(agent, data):
    assert abs(np.median(late_kidney_errors(data, agent)[0])) < 0.06


@pytest.mark.parametrize(
    ("agent", "names"),
    [
        ("nai", ["NaI", "Na-I", "[131I]NaI", "Na131I", "Sodium iodide I^131^", "radioiodine", "Natriumiodid"]),
        ("nai-thyroid", ["nai-thyroid", "NaI with a thyroid", "Graves"]),
        ("mibg", ["mIBG", "131I-MIBG", "Iobenguane I-131", "meta-iodobenzylguanidine", "Azedra"]),
        ("dotatate", ["[177Lu]Lu-DOTA-TATE", "Lutathera", "DOTA-TOC", "lutetium oxodotreotide", "Lu177DOTATATE"]),
        ("psma", ["PSMA-617", "Pluvicto", "PSMA I&T", "vipivotide tetraxetan", "rhPSMA-10.1"]),
        ("microspheres", ["SIR-Spheres", "TheraSphere", "QuiremSpheres", "resin microspheres", "Tc-99m MAA"]),
        ("other", ["other", "Zevalin", "ibritumomab tiuxetan"]),
    ],
)
def test_spellings(agent, names):
    assert {agents.agent_given(name) for name in names} == {agent}


@pytest.mark.parametrize("tracer", ["", "Lutetium", "I-131", "Iodine 131", "acetate", "Solution"])
def test_a_nuclide_or_placeholder_states_no_agent(tracer):
    assert agents.agent_stated(tracer) == agents.UNKNOWN


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"agent": "mibg", "prior": "Lu-177"}, "not made with Lu-177"),
        ({"agent": "aspirin"}, "not a known agent"),
        ({"agent": "psma", "prior": NARROW}, "either"),
    ],
)
def test_refused_agents(options, cause):
    with pytest.raises(ModelError, match=cause):
        dosimetry.fit([1], [24], 159.5, **options)


def test_hanscheid_gives_a_value_only_within_its_times():
    hours, lives = np.array([4.0, 24, 96]), np.array([15, 50, 100, 158])
    fit = dosimetry.fit(0.5 ** (hours[:, None] / lives), hours, 159.5, "hanscheid", prior="Lu-177")
    assert fit.status.tolist() == [Status.OUTSIDE_VALID_TIMES, 0, 0, Status.OUTSIDE_VALID_TIMES]
    assert np.all(np.abs(fit.values["tiac"] - lives / LN2)[1:3] < 2 * fit.values["tiac_sd"][1:3])
    for hour in (24, 500):
        with pytest.raises(ModelError, match="too early or too late"):
            dosimetry.fit([1], [hour], 159.5, "hanscheid", prior="Lu-177")
