from datetime import datetime, timedelta

import numpy as np
import openpyxl
import pytest

import tracermap
from tracermap.imaging.errors import InputError
from tracermap.imaging.tables.blood import read_blood
from tracermap.imaging.tables.pet import read_curves
from tracermap.imaging.tables.therapy import read_therapy_table
from tracermap.imaging.units import quantity

CLEAN = (
    "time,plasma_radioactivity [kBq/mL],whole_blood_radioactivity "
    "[kBq/mL],metabolite_parent_fraction\n0,0,0,1\n30,81.9,65.5,0.99\n"
)
SAVED = {
    "German spreadsheet": (
        "\ufeffBlutproben;;;\r\n"
        "Time (s);Plasma_Radioactivity (kBq/ml);Whole_Blood_Radioactivity (kBq/ml);Metabolite_Parent_Fraction\r\n"
        "0;0;0;1\r\n30;81,9;65,5;0,99\r\n;;;\r\n"
    ).encode(),
    "Unicode text": CLEAN.replace(",", "\t").upper().encode("utf-16"),
    "Windows code page": f"Proben für µ-Studie\n\n{CLEAN}".encode("cp1252"),
    "aligned with spaces": CLEAN.replace(",", "   ").encode(),
    "quoted decimal commas": CLEAN.replace("81.9,65.5,0.99", '"81,9","65,5","0,99"').encode(),
    "other units in a row of their own": (
        b"time\tplasma\tblood\tparent fraction\nmin\tBq/cc\tBq/cc\t%\n0\t0\t0\t100\n0.5\t81900\t65500\t99\n"
    ),
}


def written(tmp_path, content, name="table.csv"):
    (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return tmp_path / name


def assert_is_the_blood(path):
    (blood,) = read_blood(path)
    assert blood.seconds.tolist() == [0, 30]
    assert {name: values[1] for name, values in blood.columns.items()} == pytest.approx(
        {"plasma": 81900, "whole_blood": 65500, "parent_fraction": 0.99}
    )


@pytest.mark.parametrize("style", SAVED)
def test_as_people_save_them(style, tmp_path):
    assert_is_the_blood(written(tmp_path, SAVED[style]))


def test_workbook(tmp_path):
    book = openpyxl.Workbook()
    for row in (["Samples"], [], CLEAN.splitlines()[0].split(","), [0, 0, 0, 1], [30, 81.9, 65.5, 0.99]):
        book.active.append(row)
    book.save(tmp_path / "blood.xlsx")
    assert_is_the_blood(tmp_path / "blood.xlsx")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (CLEAN.replace("81.9", "8l.9"), "line 3.*not a number"),
        (CLEAN.replace(".", ","), "more cells than the header"),
        (CLEAN.replace(" [kBq/mL]", ""), "--blood-units"),
        (CLEAN.replace("kBq/mL", "cps"), "not an activity concentration"),
        ("time;plasma [Bq/mL]\n0;0\n30;81,900\n", "thousands separator"),
        ("", "no header row"),
    ],
)
def test_what_is_ambiguous_is_named(content, cause, tmp_path):
    with pytest.raises(InputError, match=cause):
        read_blood(written(tmp_path, content))


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.tac", "start[seconds]\tend[kBq/cc]\tputamen\n0\t60\t1.5\n60\t180\t2.5\n"),
        ("a.dft", "DFT putamen\nstudy .\nkBq/ml .\nTimes (min) 100\n0 1 1.5\n1 3 2.5\n# note\n"),
    ],
)
def test_pmod_and_turku(name, content, tmp_path):
    table = read_curves(written(tmp_path, content, name))
    assert (table.names, table.values.T.tolist(), table.timeline.duration.T.tolist()) == (
        ["putamen"],
        [[1.5, 2.5]],
        [[60, 120]],
    )
    assert table.units[0].startswith("kBq/")


def test_real_pmod_and_turku_files(data):
    pmod, plain = read_curves(data / "pib/AD06.tac"), read_curves(data / "pib/AD06_tacs.tsv")
    assert pmod.timeline.duration.tolist() == plain.timeline.duration.tolist()
    assert np.isfinite(read_curves(data / "pib/sample.dft").values).any()


@pytest.mark.parametrize("spelling", ["%Y-%m-%d;%H:%M", "%d.%m.%Y;%H:%M:%S", "%m/%d/%Y;%I:%M %p", "%d %b %Y;%H:%M"])
def test_a_wards_sheet_of_dated_views_with_background(spelling, tmp_path):
    lines = ["Patient;Date;Time;Anterior (µSv/h);Posterior (µSv/h);Background (µSv/h)"]
    for patient, day, half_life in (("A", 11, 12), ("B", 14, 20)):
        for hours in (0, 6, 24, 48, 120):
            rate, moment = 200 * 0.5 ** (hours / half_life), datetime(2024, 3, day, 11) + timedelta(hours=hours)
            lines.append(f"{patient};{moment:{spelling}};{1.25 * rate + 0.2:.4f};{0.8 * rate + 0.2:.4f};0.2")
    rows = tracermap.tia(written(tmp_path, "\n".join(lines)), nuclide="I-131").table
    for row, half_life in zip(rows, (12, 20), strict=True):
        found = [row["tiac_h"], row["effective_half_life_h"], row["retention_48h"]]
        assert found == pytest.approx([half_life / np.log(2), half_life, 0.5 ** (48 / half_life)], rel=0.02)


def test_dates_that_could_be_either_way_round(tmp_path):
    path = written(tmp_path, "date,time,probe [cps]\n01/02/2024,10:00,90\n02/02/2024,10:00,30\n")
    with pytest.raises(InputError, match="--date-order"):
        read_therapy_table(path, None)
    assert read_therapy_table(path, None, None, "dmy").curves[0].hours.tolist() == [0, 24]


@pytest.mark.parametrize(("title", "factor"), [("kidney (MBq)", 7400), ("kidney [%IA]", 100), ("kidney [mCi]", 200)])
def test_therapy_units_and_a_decay_corrected_table(title, factor):
    hours = np.array([4.0, 24, 96])
    table = {"time [d]": hours / 24, title: factor * 0.02 * 0.5 ** (hours / 50 - hours / 159.528)}
    row = tracermap.tia(
        table, nuclide="Lu-177", activity="7.4GBq", method="mono", decay_corrected_to="injection"
    ).table[0]
    assert [row["tiac_h"], row["tia_mbq_h"]] == pytest.approx([1 / np.log(2), 7400 / np.log(2)], rel=1e-3)


@pytest.mark.parametrize(
    ("text", "target", "value"),
    [("7,4 GBq", "MBq", 7400), ("200mCi", "MBq", 7400), ("2100s", "min", 35), ("0.149/min", "1/h", 8.94)],
)
def test_quantities(text, target, value):
    assert quantity(text, target, "--option") == pytest.approx(value)


@pytest.mark.parametrize(
    ("text", "target"), [("35", "min"), ("5cps", "Bq"), ("2Sv", "Gy"), ("7,400MBq", "MBq"), ("7400mBq", "MBq")]
)
def test_doubtful_quantities_are_refused(text, target):
    with pytest.raises(InputError, match="--option"):
        quantity(text, target, "--option")


def test_a_missing_first_reading_does_not_move_time_zero(tmp_path):
    path = written(tmp_path, "date,probe [cps]\n2024-03-01 10:00,\n2024-03-02 10:00,30\n2024-03-03 10:00,10\n")
    assert read_therapy_table(path, None).curves[0].hours.tolist() == [24, 48]


def test_names_in_any_script_or_spacing_and_units_in_cells(tmp_path):
    path = written(tmp_path, "patient,time,kidney [MBq]\nТуву Тазале,4 h,9 MBq\nтуву\u00a0тазале,24 h,5 MBq\n")
    (curve,) = read_therapy_table(path, None).curves
    assert (curve.name, curve.hours.tolist(), curve.values.tolist()) == ("Туву Тазале", [4, 24], [9, 5])


def test_background_and_injection_belong_to_their_patient(tmp_path):
    header = "patient,organ,time [h],activity [MBq],background [MBq],injected [MBq]\n"
    path = written(tmp_path, f"{header}A,liver,4,90,10,7400\nA,spleen,4,50,,\nB,liver,24:30,70,,\n")
    found = [(curve.hours[0], curve.values[0], curve.activity) for curve in read_therapy_table(path, None).curves]
    assert found == [(4, 80, 7400), (4, 40, 7400), (24.5, 70, None)]


def test_a_probe_that_changes_its_distance_is_refused(tmp_path):
    with pytest.raises(InputError, match="distance changes"):
        read_therapy_table(written(tmp_path, "time [h],rate [mR/h],distance [m]\n0,20,2\n24,30,1\n"), None)
