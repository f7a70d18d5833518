import subprocess
import sys

import numpy as np
import pytest

import tracermap
from tests import studies
from tracermap.pipelines.demo import phantoms
from tracermap.pipelines.interface.jobs import JOBS
from tracermap.pipelines.options.declaration import flag


@pytest.mark.parametrize("name", JOBS)
def test_the_help_has_every_option_with_the_common_ones_first(name, cli):
    text = cli(name, "--help")
    options = {key: option for key, option in JOBS[name].options.items() if option.on_command_line}
    assert all((option.position or flag(key)) in text for key, option in options.items())
    headings = [line for line in text.splitlines() if line[:1].isupper() and line.endswith(":")]
    assert headings[0] == "Common options:" and len(headings) == len({option.heading for option in options.values()})


def test_the_help_needs_no_numpy():
    code = "import sys; from tracermap.pipelines.interface.cli import run; run(['pet', '--help']); print(*sys.modules)"
    assert "numpy" not in subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout.split()


def test_options_are_parsed_into_the_units_that_the_steps_use():
    given = {"t_star": "0.5h", "delay": "-6 s", "blood_volume": "5%", "activity": "10mCi", "end": "3600s"}
    options = JOBS["pet"].parse(given | {"method": "MA1", "nuclide": "[18F]", "memory": "500MB"}).options
    found = options.method.options["t_star"], options.arterial.delay, options.arterial.blood_volume, options.end
    assert found == pytest.approx((30, -0.1, 0.05, 60)) and options.reading.activity == pytest.approx(370)
    assert (options.method.name, options.reading.nuclide.name, options.computing.memory) == ("ma1", "F-18", 0.5)


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["pett"], "Did you mean pet?"),
        (["pet", "a.tsv", "--tstar", "3min"], "Did you mean --t-star?"),
        (["pet", "a.tsv", "--end", "3min", "--end", "4min"], "given twice"),
        (["pet", "a.tsv", "--workers", "1.5"], "whole number"),
        (["pet", "a.tsv"], "-o OUT"),
        (["bids", "a", "b", "group", "c"], "'c' has no place"),
        (["bids", "a", "b", "-o", "c"], "given twice"),
    ],
)
def test_words_that_are_no_command(words, cause, cli):
    assert cause in cli.refusal(*words)


def test_a_negative_value_needs_no_equals_sign(head_files, cli, tmp_path):
    table = studies.curve_table(
        phantoms.frame_curves(np.array([[0.3, 0.1, 0, 1]]), studies.frame_seconds(), -5), studies.frame_seconds()
    )
    curves = studies.save_columns(tmp_path / "curves.tsv", table)
    cli(
        "pet", "--delay", "-5s", curves, "--blood", head_files / "blood.tsv", "--method", "1tcm", "-o", tmp_path / "out"
    )
    assert tracermap.load(tmp_path / "out").table[0]["k1"] == pytest.approx(0.3, rel=0.01)


def test_an_unknown_keyword_is_refused_with_the_nearest():
    with pytest.raises(tracermap.InputError, match="Did you mean t_star"):
        tracermap.pet("curves.tsv", tstar="30min")
