"""Headings, numbers and headlines are plain and true."""

import numpy as np
import pytest

import tracermap
from tests import studies
from tracermap.pipelines.report.columns import readable
from tracermap.pipelines.report.numbers import number, with_deviation
from tracermap.pipelines.report.summary import summarize


@pytest.mark.parametrize(
    ("value", "deviation", "text"),
    [
        (3.14159, 0.1234, "3.14 ± 0.12"),
        (3.14159, 1.234, "3.14 ± 1.23"),
        (14.04, 0.0567, "14.040 ± 0.057"),
        (-0.01234, 0.002, "−0.0123 ± 0.0020"),
        (123456.7, 789.1, "123457 ± 789"),
        (1.234e-6, 5.6e-8, "(1.234 ± 0.056)×10⁻⁶"),
        (2.0, 1e-9, "2.0000 ± 0.0001"),
        (2.5, np.nan, "2.500"),
        (np.nan, 1, "n/a"),
    ],
)
def test_a_value_and_its_deviation_end_in_the_same_place(value, deviation, text):
    assert with_deviation(value, deviation) == text


def test_any_number_reads_back_to_its_digits():
    rng, lowered = np.random.default_rng(0), str.maketrans("⁻⁰¹²³⁴⁵⁶⁷⁸⁹−", "-0123456789-")
    for value in rng.choice([-1, 1], 500) * 10 ** rng.uniform(-12, 12, 500):
        assert float(number(value).replace("×10", "e").translate(lowered)) == pytest.approx(value, rel=5e-3)


def test_columns_get_words_and_units_even_if_they_are_new():
    row = {"region": "a", "tiac_pvc_h": 2.0, "tiac_pvc_sd_h": 0.1, "tiac_h": 1.5, "tiac_h_per_ml": 0.25, "vb": 0.05}
    table = readable([row | {"washout_time_min": 7.5, "washout_time_sd_min": 0.25, "status": 0, "status_text": "ok"}])
    assert dict(zip(table.headings, table.rows[0], strict=True)) == {
        "Region": "a",
        "TIAc, corrected (h)": "2.00 ± 0.10",
        "TIAc, as measured (h)": "1.50",
        "TIAc (h/mL)": "0.250",
        "Blood volume (%)": "5",
        "Washout time (min)": "7.50 ± 0.25",
        "Status": "ok",
    }


@pytest.mark.parametrize(("count", "whose"), [(1, "p0"), (9, "median of 9 curves")])
def test_a_headline_says_whose_it_is(count, whose):
    hours = np.array([1.0, 24, 48, 72])
    table = studies.fraction_table(hours, 0.5 ** (hours[:, None] / (16 + np.arange(count) - count // 2)))
    summary = summarize(tracermap.tia(table, nuclide="I-131", method="mono", label="W 7", no_report=True))
    (figure,) = [each for each in summary.figures if "half-life" in each.what]
    assert figure.value == "16.0 h" and figure.whose.startswith(whose) and summary.label == "W 7"
