"""The array interface, and the docstrings of all that is public."""

import inspect
import re
from pathlib import Path

import numpy as np
import pytest
from numpydoc.docscrape import NumpyDocString

import tracermap
from tests import studies
from tests.studies import LN2
from tracermap import dosimetry, kinetics
from tracermap.kinetics.registry import PET_MODELS
from tracermap.pipelines.demo import phantoms

SECONDS = studies.frame_seconds()
FRAMES = kinetics.Frames(*(SECONDS.T / 60).tolist())
RATES = np.array([[0.3, 0.15, 0, 1], [0.33, 0.11, 0, 1], [0.27, 0.06, 0, 1]])
CURVES = phantoms.frame_curves(RATES, SECONDS)


def blood():
    seconds, plasma, whole_blood, parent = phantoms.blood_table().values()
    return kinetics.arterial_input(seconds / 60, 1e3 * plasma, whole_blood=1e3 * whole_blood, parent_fraction=parent)


def input_for(method):
    needs_blood = PET_MODELS.load(method).inputs[0] is kinetics.InputKind.PLASMA
    return blood() if needs_blood else kinetics.reference_input(FRAMES, CURVES[:, 0])


def test_an_input_from_samples_is_the_parent_in_plasma():
    minutes = np.array([0.7, 4, 25, 85])
    assert blood().curve(minutes) == pytest.approx(phantoms.plasma(minutes), rel=0.02)


def test_rate_constants_delay_and_blood_volume():
    found = kinetics.fit(phantoms.frame_curves(RATES, SECONDS, 12, 0.06), FRAMES, blood(), "1tcm")
    assert np.column_stack([found.values["k1"], found.values["k2"]]) == pytest.approx(RATES[:, :2], rel=0.02)
    assert found.delay == pytest.approx(0.2, abs=0.01) and not found.status.any()


@pytest.mark.parametrize("method", [name for name in PET_MODELS.built_in if name not in ("patlak", "suvr")])
def test_every_model_predicts_its_curves_and_changes_no_argument(method):
    curves = CURVES.copy()
    curves.flags.writeable = False
    predicted = kinetics.fit(curves, FRAMES, input_for(method), method).predict()
    assert predicted[-5:] == pytest.approx(CURVES[-5:], rel=0.03)


@pytest.mark.parametrize("method", ["pooled", "1tcm", "2tcm", "srtm", "srtm2"])
def test_a_forward_model_predicts_other_frames(method):
    seconds = np.array([[200, 260], [1000, 1500], [4000, 4100]])
    predicted = kinetics.fit(CURVES, FRAMES, input_for(method), method).predict(kinetics.Frames(*seconds.T / 60))
    assert predicted == pytest.approx(phantoms.frame_curves(RATES, seconds), rel=0.02)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: kinetics.fit(CURVES.T, FRAMES, blood()), "first axis"),
        (lambda: kinetics.fit(CURVES / 1000, FRAMES, blood()), "impossible K1"),
        (lambda: kinetics.fit(CURVES, FRAMES, blood(), "srtm"), "works from reference"),
        (lambda: kinetics.fit(CURVES, FRAMES, blood(), "2tcm", t_star=30), "no option t_star"),
        (lambda: kinetics.fit(CURVES, FRAMES, blood(), "logan").predict(FRAMES.select([0])), "only the measured"),
        (lambda: kinetics.Frames([0, 1], [1, 1]), "later end"),
        (lambda: kinetics.arterial_input([0, 1], [1]), "one value for each time"),
        (lambda: dosimetry.fit([1, 2], [24], 160), "first axis"),
        (lambda: dosimetry.fit([1], [24], 160, prior="Lu177-ish"), "no built-in prior"),
    ],
)
def test_refusals(call, cause):
    with pytest.raises(kinetics.ModelError, match=cause):
        call()


@pytest.mark.parametrize(("method", "tolerance"), [("ml", 0.03), ("uptake", 1e-3)])
def test_a_therapy_curve_in_any_order_and_unit(method, tolerance):
    def kidney(hours):
        return 150 * (0.5 ** (hours / 50) - 0.5**hours)

    hours = np.array([96.0, 2, 24, 168, 4])
    found = dosimetry.fit(kidney(hours), hours, 159.5, method, prior="Lu-177")
    assert found.values["tiac"] == pytest.approx([150 * 49 / LN2], rel=tolerance)
    assert found.predict([48])[0] == pytest.approx([kidney(48)], rel=tolerance)


def test_the_mathematics_names_no_command_line_flag():
    for package in (kinetics, dosimetry):
        for file in Path(package.__file__).parent.rglob("*.py"):
            assert not re.search(r"(?<![-\w])--[a-z]", file.read_text("utf-8")), file.name


def public():
    for package in (tracermap, kinetics, dosimetry):
        for name in package.__all__:
            if inspect.isfunction(each := getattr(package, name)) or inspect.isclass(each):
                yield name, each
            members = inspect.getmembers(each) if inspect.isclass(each) else []
            for member, value in members:
                is_ours = "tracermap" in str(getattr(getattr(value, "fget", value), "__module__", ""))
                if is_ours and not member.startswith("_") and (inspect.isroutine(value) or isinstance(value, property)):
                    yield f"{name}.{member}", value


@pytest.mark.parametrize(("name", "each"), list(public()), ids=lambda value: value if isinstance(value, str) else "")
def test_all_that_is_public_has_a_numpydoc_docstring(name, each):
    parsed = NumpyDocString(inspect.getdoc(each) or "")
    assert parsed["Summary"]
    if not callable(each) or hasattr(each, "__members__") or name.endswith("Result"):
        return
    signature = inspect.signature(each)
    described = [word.strip("* ") for entry in parsed["Parameters"] for word in entry.name.split(",")]
    assert described == [parameter for parameter in signature.parameters if parameter != "self"]
    assert inspect.isclass(each) or bool(parsed["Returns"]) == (signature.return_annotation is not None)
