"""Blood, PET curves and frames as labs and programs write them."""

from datetime import time

import numpy as np
import openpyxl
import pytest

from tracermap.imaging.errors import InputError
from tracermap.imaging.tables.blood import read_blood
from tracermap.imaging.tables.pet import read_curves, read_frames


@pytest.fixture
def saved(tmp_path):
    def saved(text, name="sheet.csv"):
        (tmp_path / name).write_text(text.replace(" / ", "\n") + "\n", "utf-8")
        return tmp_path / name

    return saved


@pytest.mark.parametrize(
    ("title", "name", "value"),
    [
        ("Plasma activity (kBq/mL)", "plasma", 500),
        ("Arterial plasma conc. [Bq/cc]", "plasma", 0.5),
        ("plasma_kBq_per_mL", "plasma", 500),
        ("Plasma (kBq/mL; decay corrected)", "plasma", 500),
        ("Whole-blood radioactivity in kBq/ml", "whole_blood", 500),
        ("Art. plasma counts (dpm/mL)", "plasma", 0.5 / 60),
        ("Plasma (not metabolite corrected) [Bq/mL]", "plasma", 0.5),
        ("WB [nCi/cc]", "whole_blood", 18.5),
        ("Parent [kBq/cc]", "aif", 500),
        ("Metabolite-corrected plasma [kBq/mL]", "aif", 500),
        ("AIF shifted [SUV]", "aif", 0.5),
        ("parent-fraction[1/1]", "parent_fraction", 0.5),
        ("% parent", "parent_fraction", 0.005),
        ("Unchanged (%)", "parent_fraction", 0.005),
        ("Parent in plasma (%)", "parent_fraction", 0.005),
        ("Metabolites (%)", "parent_fraction", 0.995),
        ("Plasma/blood ratio", "plasma_ratio", 0.5),
        ("Blood-to-plasma ratio", "plasma_ratio", 2),
    ],
)
def test_blood_headings(saved, title, name, value):
    (blood,) = read_blood(saved(f"Sample no,Time p.i. (min),{title},Notes / 1,0.5,0.5,late / 2,2,0.5,"))
    assert blood.seconds.tolist() == [30, 120] and blood.columns == {name: pytest.approx([value] * 2)}


@pytest.mark.parametrize(
    ("title", "cells"),
    [
        ("time", ("0:10", "1:30", "75:00")),
        ("Time (mm:ss)", ("00:10", "01:30", "75:00")),
        ("Time [min]", ("0:10", "1:30", "75")),
        ("time", ("0:00:10", "0:01:30", "1:15:00")),
        ("Minutes after injection", ("0.16666667", "1.5", "75")),
        ("min,sec", ("0,10", "1,30", "75,0")),
        ("Nominal time (min),Time (s)", ("0,10", "1,90", "80,4500")),
        ("time", ("10 s", "1.5 min", "75 min")),
    ],
)
def test_times_since_the_injection(saved, title, cells):
    (blood,) = read_blood(saved(" / ".join([f"{title},plasma [Bq/mL]", *(f"{cell},1" for cell in cells)])))
    assert blood.seconds == pytest.approx([10, 90, 4500]) and not blood.clock_zeros


@pytest.mark.parametrize(
    "text",
    [
        "Injection time: 23:59:30 / time,plasma [Bq/mL] / 23:59:40,1 / 00:01:00,2",
        "Time of injection,11:59:30 AM / clock time,plasma [Bq/mL] / 11:59:40 AM,1 / 12:01:00 PM,2",
        "Study date,2024-03-01,Injected at 10:00:00 / Time point (min),time,plasma [Bq/mL] / 0,10:00:10,1"
        " / 1,10:01:30,2",
        "injected at,date,time,plasma [Bq/mL] / 01/02/2024 23:59:30,01/02/2024,23:59:40,1 / ,02/02/2024,00:01:00,2",
    ],
)
def test_times_by_the_clock(saved, text):
    (blood,) = read_blood(saved(text))
    assert (blood.seconds - blood.injection).tolist() == [10, 90]


@pytest.mark.parametrize(
    ("cells", "seconds"), [((time(0, 10), time(20, 30)), [10, 1230]), ((time(0, 5), time(1, 0)), [300, 3600])]
)
def test_minutes_and_seconds_that_excel_may_have_taken_for_hours_and_minutes(tmp_path, cells, seconds):
    book = openpyxl.Workbook()
    for row in (["time (mm:ss)", "plasma [Bq/mL]"], [cells[0], 1], [cells[1], 2]):
        book.active.append(row)
    book.save(tmp_path / "blood.bld")
    assert read_blood(tmp_path / "blood.bld")[0].seconds.tolist() == seconds


def test_a_cover_sheet_states_the_injection_for_the_others(tmp_path):
    book = openpyxl.Workbook()
    for row in (["Injection time", time(10, 0)], ["Injected activity (MBq)", 400], ["Tracer", "PBR28"]):
        book.active.append(row)
    samples = book.create_sheet("Plasma")
    for row in (["Clock time", "plasma [Bq/mL]"], [time(10, 0, 30), 9], [time(10, 2), 4]):
        samples.append(row)
    book.save(tmp_path / "blood.xlsx")
    (blood,) = read_blood(tmp_path / "blood.xlsx")
    assert (blood.seconds - blood.injection).tolist() == [30, 120]
    assert blood.stated == {"tracer": "PBR28", "activity": 4e8}


def test_below_the_limit_is_zero_only_before_the_bolus(saved):
    (blood,) = read_blood(saved("time,plasma [Bq/mL] / 5,<LOD / 10,BLQ / 30,90 / 600,3 / 3600,< 0.1"))
    np.testing.assert_array_equal(blood.columns["plasma"], [0, 0, 90, 3, np.nan])
    assert "line 6" in blood.account.warnings[0]


def test_tables_side_by_side_keep_their_own_times(saved):
    plasma, parent = read_blood(
        saved("time [s],plasma [Bq/mL],,time [min],parent / 5,1,,2,0.9 / 9,2,,30,0.4 / 60,3,,,")
    )
    assert plasma.seconds.tolist() == [5, 9, 60] and parent.seconds[:2].tolist() == [120, 1800]


@pytest.mark.parametrize(
    "text",
    [
        "time,plasma [Bq/mL] / 0,0 / 30,9 / 90,3 / 0,0 / 31,8 / 92,2",
        "ID,time,plasma [Bq/mL] / 1,0,0 / 2,0,0 / 1,30,9 / 2,30,8",
        "Session,time,plasma [Bq/mL] / test,0,0 / retest,1,0 / test,30,9 / retest,31,8",
        "wer,time,plasma [Bq/mL] / a,0,0 / b,0,0 / a,30,9 / b,30,5 / a,90,3 / b,90,2",
        "Scan,time,plasma [Bq/mL] / "
        + " / ".join(f"test,{t},{90 - t} / retest,{t + 1},{120 - t}" for t in range(10, 70, 10)),
        "time,plasma [Bq/mL] / 300,9 / 303,12 / 600,6 / 602,8 / 1200,3 / 1210,4",
        "Rat,time,plasma [Bq/mL] / a,10,9 / a,30,4 / b,60,3 / b,90,2",
        "time,plasma [Bq/mL] / Subject 1 / 0,0 / 30,9 / Subject 2 / 0,0 / 30,8",
    ],
)
def test_two_subjects_are_refused(saved, text):
    with pytest.raises(InputError, match="more than one subject"):
        read_blood(saved(text))


@pytest.mark.parametrize(
    "text",
    [
        "time [min],plasma [Bq/mL] / 1,9 / 2,4 / Metabolites / time [s],parent (%) / 60,90 / 120,50",
        "time [min],type,value [Bq/mL] / 1,Plasma,9 / 2,Plasma,4 / 1,Parent fraction,0.9 / 2,Parent fraction,0.5",
    ],
)
def test_one_kind_of_sample_below_another(saved, text):
    found = {
        name: [(time, value) for time, value in zip(table.seconds, values, strict=True) if np.isfinite(value)]
        for table in read_blood(saved(text))
        for name, values in table.columns.items()
    }
    assert found == {"plasma": [(60, 9), (120, 4)], "parent_fraction": [(60, 0.9), (120, 0.5)]}


@pytest.mark.parametrize("labels", [("Method,", "Continuous,", "Discrete,"), ("", "", "")])
def test_manual_samples_below_an_autosamplers(saved, labels):
    rows = [f"{labels[1]}{t},5" for t in range(100)] + [f"{labels[2]}{t},4" for t in (50, 90, 600)]
    manual, dense = read_blood(saved(" / ".join([f"{labels[0]}time,blood [Bq/mL]", *rows])))
    assert manual.seconds.tolist() == [50, 90, 600] and dense.columns["whole_blood"].tolist() == [5] * 100


@pytest.mark.parametrize("title", ["Uncorrected plasma", "Corrected plasma", "Plasma (corr.)"])
def test_a_correction_that_is_not_named_is_not_guessed(saved, title):
    with pytest.raises(InputError, match="decay or metabolites"):
        read_blood(saved(f"time,{title} [Bq/mL],blood [Bq/mL] / 0,0,0 / 30,9,8"))
    (blood,) = read_blood(saved(f"time,{title} [Bq/mL],plasma [Bq/mL] / 0,0,0 / 30,8,9"))
    assert blood.columns["plasma"].tolist() == [0, 9] and blood.suspects == (f"{title} [Bq/mL]",)


@pytest.mark.parametrize(
    ("words", "decay"),
    [("decay corrected", None), ("not corrected for decay", "none"), ("decay corr. to scan start", "scan")],
)
def test_what_a_heading_says_of_decay(saved, words, decay):
    assert read_blood(saved(f"time\tplasma [Bq/mL] ({words}) / 0\t0 / 30\t9"))[0].decay == decay


def test_swisstrace(saved):
    header = "Corrected_&_calibrated_[kBq/cc]_>___time[seconds]\tvalue[kBq/cc]"
    (blood,) = read_blood(saved(f"{header} / 0.5\t0.0 / 1.5\t2.3", "a.crv"))
    assert (blood.seconds.tolist(), blood.columns["whole_blood"].tolist()) == ([0.5, 1.5], [0, 2300])
    (raw,) = read_blood(saved("2024 3 1 9 59 59.5 12 900 800 / 2024 3 1 10 0 0.5 15 900 800", "a.crv"))
    assert raw.is_raw and (raw.seconds.tolist(), raw.columns["whole_blood"].tolist()) == ([0, 1], [12, 15])


def test_real_pmod_files(data):
    folder = data / "pmod/Ex_bld_manual_and_autosampled_mixed"
    found = [name for path in sorted(folder.glob("*.bld")) for name in read_blood(path)[0].columns]
    assert found == ["parent_fraction", "plasma", "plasma_ratio", "whole_blood"]
    mouse = read_curves(data / "pmod/mouse/VOIdata_M3.voistat")
    assert mouse.timeline.duration[:, 0].tolist() == [30] + [5] * 24 + [20] * 9 + [300] * 8
    assert mouse.names[:2] == ["Brain", "Liver"] and set(mouse.units) == {"SUV"}


def schedule(seed):
    random = np.random.default_rng(seed)
    lengths = np.sort(random.choice([5, 10, 15, 20, 30, 60, 120, 180, 300, 600], 4, replace=False))
    lengths = np.repeat(lengths, random.integers(3, 9, 4))
    return np.cumsum(lengths) - lengths, np.cumsum(lengths)


@pytest.mark.parametrize("seed", range(25))
def test_one_time_for_each_frame(seed):
    start, end = schedule(seed)
    middle, length = (start + end) / 2, {"duration [s]": end - start}
    for columns, offset in (
        ({"time [s]": middle}, 0),
        ({"time [s]": start}, 0),
        ({"time [s]": end}, 0),
        ({"time [s]": middle + 29}, 29),
        ({"mid time [min]": np.round(middle / 60, 2)}, 0),
        ({"time [s]": middle} | length, 0),
        ({"time [s]": start + 600} | length, 600),
        (length, 0),
    ):
        found = np.array(read_frames(columns)) - offset
        assert found == pytest.approx(np.array([start, end]), abs=1e-6)


@pytest.mark.parametrize("seed", range(25))
def test_a_first_row_of_zeros_is_a_frame_only_among_starts(seed):
    start, end = schedule(seed)
    for times in (np.r_[0, (start + end) / 2], start):
        found = read_curves({"time [s]": times, "a": np.arange(len(times))}).timeline.frames()
        assert pytest.approx(np.array([start, end - start])) == np.hstack(found).T


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("start [s],end [s],duration [s],a / 0,60,60,1 / 60,180,60,2", "contradicts"),
        ("start,end,a / 10:00:00,10:01:00,1 / 10:01:00,10:03:00,2", "by the clock"),
        ("Arm,start,end,a / x,0,60,1 / y,0,60,3 / x,60,180,2 / y,60,180,4", "more than one"),
    ],
)
def test_frames_that_cannot_be_right(saved, text, cause):
    with pytest.raises(InputError, match=cause):
        read_curves(saved(text))


def test_a_region_may_be_named_like_a_label(saved):
    assert read_curves(saved("start,end,PT,Sub,ID / 0,60,1.5,2.5,7 / 60,90,2.5,3.5,7")).names == ["PT", "Sub"]
    assert read_curves(saved("start,end,T,H [kBq/mL] / 0,60,3,2 / 60,90,2,3")).names == ["T", "H"]


def test_times_that_do_not_show_their_frames_are_a_missing_fact():
    table = read_curves({"time [min]": [50, 55, 60, 65], "a": [1, 2, 3, 4]})
    with pytest.raises(InputError, match="--frames"):
        table.timeline.frames()


@pytest.mark.parametrize(
    "text",
    [
        "Frame #,FrameTimesStart,FrameTimesEnd,a,b,Comment / 1,0,60,1,3, / 2,60,180,2,4,moved",
        ",Start (min),Duration (min),a,a SD,b,b_std / 0,0,1,1,9,3,9 / 1,1,2,2,9,4,9",
        "start,end,a,b / 0:00,1:00,1,3 / 1:00,3:00,2,4",
        "start,end,Prompts,a [kBq/mL],b [kBq/mL],FD [mm] / 0,0,0,0,0,0 / 0,60,9,1,3,0.1 / 60,180,9,2,4,0.2",
        "frame_start,0,60 / frame_end,60,180 / a,1,2 / b,3,4",
        "subject,region,start,end,mean,max / x,a,0,60,1,9 / x,b,0,60,3,9 / x,a,60,180,2,9 / x,b,60,180,4,9",
        "DFT a b / x . . / kBq/ml . . / Times (min) 1 1 / 0 1 1 3 / 1 3 2 4",
    ],
)
def test_curve_layouts(saved, text):
    table = read_curves(saved(text))
    assert (table.names, table.values.T.tolist()) == (["a", "b"], [[1, 2], [3, 4]])
    assert table.timeline.duration.T.tolist() == [[60, 120]]


@pytest.mark.parametrize(
    "text", ["1/2/2024 10:00:00 2 4 1 / 0 60 5 1 / 60 180 7 1", "# Acquisition times / 2 # Number / 0\t60 / 60\t180"]
)
def test_frame_files_are_known_by_their_content(saved, text):
    assert np.array(read_frames(saved(text))).tolist() == [[0, 60], [60, 180]]
