"""Therapy sheets as wards keep them. Each holds the same two curves, or must be refused."""

import json
from datetime import UTC, datetime, timedelta

import numpy as np
import openpyxl
import pytest

import tracermap
from tracermap.imaging.errors import InputError
from tracermap.imaging.tables.headings import Hints
from tracermap.imaging.tables.therapy import read_therapy_table
from tracermap.pipelines.cohort.manifest import find_runs
from tracermap.pipelines.inspection.options import INSPECT

A, B = ([4, 24, 96], [90, 50, 10]), ([4, 24, 96], [80, 30, 5])


@pytest.fixture
def read(tmp_path):
    def read(text, units=None, injected_at=None, **hints):
        (tmp_path / "sheet.csv").write_text(text.replace(" / ", "\n") + "\n", "utf-8")
        return read_therapy_table(tmp_path / "sheet.csv", units, injected_at, None, Hints(**hints))

    return read


def curves_of(table):
    return {c.name: (c.hours.round(6).tolist(), c.values.round(6).tolist()) for c in table.curves}


def long(label, one="A", other="B"):
    rows = [f"{name},{t},{v}" for name, curve in ((one, A), (other, B)) for t, v in zip(*curve, strict=True)]
    return " / ".join([f"{label},time [h],activity [MBq]", *rows])


@pytest.mark.parametrize(
    "label",
    ["structure", "Visit", "Session", "MRN", "participant_id", "Patient #", "Pt.", "Tumour", "Kunde", "", "Mouse"],
)
@pytest.mark.parametrize("names", [("A", "B"), ("1", "2"), ("#3", "#4"), ("Ann Lee", "Bo Dahl")])
def test_any_column_that_tells_curves_apart_does(read, label, names):
    assert curves_of(read(long(label, *names))) == dict(zip(names, (A, B), strict=True))


TWO_CURVES = {
    "names on rows of their own": "time [h],x [MBq] / Ann Lee / 4,90 / 24,50 / 96,10 / Bo Dahl, / 4,80 / 24,30 / 96,5",
    "names above repeated headers": "Ann Lee / time [h],x [MBq] / 4,90 / 24,50 / 96,10 / , / Bo Dahl"
    " / time [h],x [MBq] / 4,80 / 24,30 / 96,5",
    "names as facts": "Patient:,Ann Lee / time [h],x [MBq] / 4,90 / 24,50 / 96,10 / Patient: Bo Dahl / 4,80"
    " / 24,30 / 96,5",
    "names in their column": "name,time [h],x [MBq] / Ann Lee,, / ,4,90 / ,24,50 / ,96,10 / Bo Dahl,, / ,4,80"
    " / ,24,30 / ,96,5",
    "a remark among the names": "time [h],x [MBq] / Ann Lee / 4,90 / went home for the night / 24,50 / 96,10"
    " / Bo Dahl / 4,80 / 24,30 / 96,5",
    "sorted by time": "wer,time [h],x [MBq] / Ann Lee,4,90 / Bo Dahl,4,80 / Ann Lee,24,50 / Bo Dahl,24,30"
    " / Ann Lee,96,10 / Bo Dahl,96,5",
    "in rows": "patient,4 h [MBq],24h p.i. [MBq],Day 4 [MBq] / Ann Lee,90,50,10 / Bo Dahl,80,30,5",
    "in rows, unit in the corner": "Organ (MBq),T4h,T24h,T96h,volume [mL] / Ann Lee,90,50,10,3 / Bo Dahl,80,30,5,4",
    "transposed": "Time p.i. (h),4,24,96 / Ann Lee [MBq],90,50,10 / Bo Dahl [MBq],80,30,5",
    "side by side": "time [h],Ann Lee [MBq],,time [d],Bo Dahl [kBq] / 4,90,,0.1666666667,80000 / 24,50,,1,30000"
    " / 96,10,,4,5000",
    "a column of units": "patient,time,value,unit / Ann Lee,4 h,90,MBq / Ann Lee,1 d,50000,kBq"
    " / Ann Lee,4 d,10,MBq / Bo Dahl,240 min,80,MBq / Bo Dahl,1 d,30,MBq / Bo Dahl,4 d,5,MBq",
    "visits that number the times": "Visit,Hours after injection,Ann Lee [MBq],Ann Lee SD [MBq],Bo Dahl (MBq),Nurse,"
    "Notes / 1,4,90,1,80,AB, / 2,24,50,1,30,CD,moved / 3,96,10,1,5,AB, / Mean,,50,1,38,,",
    "two rows of headings": "time [h],Ann Lee,,Bo Dahl, / ,ant [cps],post [cps],ant [cps],post [cps]"
    " / 4,180,45,80,80 / 24,100,25,30,30 / 96,20,5,5,5",
    "a name typed in several ways": "patient,time [h],x [MBq] / Ann Lee,4,90 / ann lee.,24,50 / \uff21nn Lee,96,10"
    " / Bo Dahl,4,80 / Bo Dahl,24,30 / Bo Dahl,96,5",
    "in rows, with their sum": "organ,4 h [kBq],24 h [kBq],96 h [kBq] / ,-,-,- / Ann Lee,90 000,50000,10000"
    " / Bo Dahl,80000,30000,5000 / Total,170000,80000,15000",
    "initials": "Initials,time [h],x [MBq] / Ann Lee,4,90 / Bo Dahl,4,80 / Ann Lee,24,50 / Bo Dahl,24,30"
    " / Ann Lee,96,10 / Bo Dahl,96,5",
    "stacked under different headers": "Ann Lee / time [h],x [MBq] / 4,90 / 24,50 / 96,10 / Bo Dahl"
    " / x [kBq],time [min] / 80000,240 / 30000,1440 / 5000,5760",
    "in rows, times in the corner": "Organ \\ time (h),4,24,96 / Ann Lee [MBq],90,50,10 / Bo Dahl [MBq],80,30,5",
    "in rows, under one heading": "Units:,MBq / Organ,Time (h),, / ,4,24,96 / Ann Lee,90,50,10 / Bo Dahl,80,30,5",
    "in rows, with deviations": "Organ,Activity 4 h (MBq),MBq_24h,4 d [MBq] / Ann Lee,90,50,10"
    " / Bo Dahl,80 ± 3,30,5",
    "in rows, with a column of units": "Organ,Unit,4h,24h,96h / Ann Lee,MBq,90,50,10 / Bo Dahl,GBq,0.08,0.03,0.005",
    "planned and actual times": "Time (h),Actual time (h),Ann Lee [MBq],Bo Dahl [MBq],liver mass (g) / 3,4,90,80,9"
    " / 20,24,50,30,9 / 90,96,10,5,9",
    "days beside dates": "Injection: 2024-03-01 10:00 / Day,Date,Ann Lee [MBq],Bo Dahl [MBq]"
    " / 0,2024-03-01 14:00,90,80 / 1,2024-03-02 10:00,50,30 / 4,2024-03-05 10:00,10,5",
    "the injected activity in each row": "time [h],Activity (GBq),Ann Lee [MBq],Bo Dahl [MBq] / 4,7.4,90,80"
    " / 24,7.4,50,30 / 96,7.4,10,5",
    "views in rows": "patient,time [h],view,rate [cps] / "
    + " / ".join(
        f"{n},{t},{view},{k * v + 2}"
        for n, curve in (("Ann Lee", A), ("Bo Dahl", B))
        for t, v in zip(*curve, strict=True)
        for view, k in (("ant", 2), ("post", 0.5), ("bkg", 0))
    ),
    "background as an organ": "organ,time [h],rate [cps] / Ann Lee,4,91 / Ann Lee,24,52 / Ann Lee,96,13"
    " / Bo Dahl,4,81 / Bo Dahl,24,32 / Bo Dahl,96,8 / Background,4,1 / Background,24,2 / Background,96,3",
}  # fmt: skip


@pytest.mark.parametrize("style", TWO_CURVES)
def test_layouts(read, style):
    assert curves_of(read(TWO_CURVES[style])) == {"Ann Lee": A, "Bo Dahl": B}


@pytest.mark.parametrize(
    "text",
    [
        "time [h],x [MBq] / Smith / 4,90 / 24,50 / Jones / 48,40 / 96,18",
        "Code,time [h],x [MBq] / Smith,4,90 / Smith,24,50 / Jones,48,80 / Jones,96,30",
        "time [h],x [MBq] / Name: Smith / 4,90 / 24,50 / Name: Jones / 48,40 / 96,18",
    ],
)
def test_patients_whose_times_happen_to_follow_one_another(read, text):
    assert {c.name: c.hours.tolist() for c in read(text).curves} == {"Smith": [4, 24], "Jones": [48, 96]}


def test_a_row_is_a_summary_only_if_it_follows_from_those_above(read):
    rows = "patient,4 h,24 h / A,9,5 / B,7,3 / Max,5,1 / Mean,7,3 / SD,2,2"
    assert list(curves_of(read(rows, "MBq"))) == ["A", "B", "Max"]


def test_headings_can_be_mapped_to_times(read):
    table = read("Organ,S1,S2,S3 / x [MBq],90,50,10", columns={"S1": "4 h", "S2": "1 d", "S3": "4 d"})
    assert curves_of(table) == {"x": A} and table.accounts[0].hints_used == {"S1", "S2", "S3"}


def test_a_title_that_speaks_of_decay_correction_is_asked_about(tmp_path):
    (tmp_path / "a.csv").write_text("All values decay-corrected\ntime [h],liver [MBq]\n0,90\n24,90\n96,90\n")
    options = {"nuclide": "Lu-177", "method": "mono"}
    with pytest.raises(InputError, match=r"line 1.*--decay-corrected-to injection"):
        tracermap.tia(tmp_path / "a.csv", **options)
    (row,) = tracermap.tia(tmp_path / "a.csv", decay_corrected_to="injection", **options).table
    assert row["tia_mbq_h"] == pytest.approx(90 * 159.53 / np.log(2), rel=0.005)


def test_times_that_start_over_are_two_curves(read):
    table = read("time [h],kidney [MBq] / 4,90 / 24,50 / 96,10 / 4,80 / 24,30 / 96,5")
    assert list(curves_of(table).values()) == [A, B] and "line 5" in table.notes[0]


@pytest.mark.parametrize("seed", range(20))
def test_rows_in_any_order_are_one_curve(read, seed):
    hours = np.array([1, 4, 24, 48, 96])
    rows = [f"{t},{100 - t}" for t in np.random.default_rng(seed).permutation(hours)]
    assert curves_of(read(" / ".join(["time [h],x [MBq]", *rows]))) == {"x": (hours.tolist(), (100 - hours).tolist())}


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("ant [cps],post [cps],room background [cps]", lambda v: (2 * v + 7, v / 2 + 7, 7)),
        ("ant [cps],post [cps],bkg ant [cps],bkg post [cps]", lambda v: (2 * v + 7, v / 2 + 3, 7, 3)),
        ("Anterior counts (cps),Ant BG,Posterior counts (cps),Post BG", lambda v: (2 * v + 7, 7, v / 2 + 3, 3)),
        ("ant [cps],post [cps],Geometric mean [cps],BKG [cpm]", lambda v: (2 * v + 1, v / 2 + 1, 999, 60)),
        ("dose rate (µSv/h at 1 m),Ambient dose rate background (nSv/h)", lambda v: (v + 0.2, 200)),
        ("net rate [cps],background [cps]", lambda v: (v, 7)),
        ("rate background corrected [cps],background [cps]", lambda v: (v, 7)),
        ("counts,background counts,count time [s]", lambda v: (v * (v + 2), 2 * v, v)),
        ("counts,bkg counts,duration [s],bkg duration [min]", lambda v: (10 * (v + 2), 120, 10, 1)),
        ("x [counts/10 s],empty room [counts/min]", lambda v: (10 * (v + 2), 120)),
        ("x [cps],B/G [cps]", lambda v: (v + 2, 2)),
        ("x [cps],Bkgnd [cps]", lambda v: (v + 2, 2)),
        ("x [MBq],x decay corrected [MBq]", lambda v: (v, 999)),
    ],
)
def test_backgrounds_and_views(read, header, row):
    rows = [",".join(map(str, (t, *row(v)))) for t, v in zip(*A, strict=True)]
    assert list(curves_of(read(" / ".join([f"time [h],{header}", *rows]))).values()) == [A]


def test_facts_above_the_table(read):
    above = (
        "Ward 5 / Administered activity:,7.4 GBq / Injection date,2024-03-01,Injection time,10:00 / Background [cps],5"
    )
    rows = "date,time,probe [cps] / 2024-03-01,14:00,95 / 2024-03-02,10:00,55 / 2024-03-05,10:00,15"
    table = read(f"{above} / {rows}")
    assert list(curves_of(table).values()) == [A]
    assert (table.curves[0].activity, table.curves[0].zero) == (7400, datetime(2024, 3, 1, 10))


@pytest.mark.parametrize("between", ["Bo Dahl / ", ""])
def test_dated_patients_one_after_the_other(read, between):
    rows = [f"{datetime(2024, 3, 1, 10) + timedelta(days=d)},{v}" for d, v in enumerate([90, 50, 20, 9, 80, 30, 10])]
    table = read(f"date,probe [cps] / {' / '.join(rows[:4])} / {between}{' / '.join(rows[4:])}")
    assert list(curves_of(table).values()) == [([0, 24, 48, 72], [90, 50, 20, 9]), ([0, 24, 48], [80, 30, 10])]


def test_a_second_injection_is_a_second_curve(read):
    rows = [
        f"A,2024-0{m}-01 10:00,{a},2024-0{m}-0{d} 10:00,{v}"
        for m, a in ((3, 7000), (5, 6000))
        for d, v in ((2, 9), (3, 5))
    ]
    table = read(" / ".join(["patient,injection time,injected [MBq],date,kidney [MBq]", *rows]))
    assert [(c.hours.tolist(), c.activity) for c in table.curves] == [([24, 48], 7000), ([24, 48], 6000)]


@pytest.mark.parametrize(
    ("before", "after", "injected", "zone"),
    [
        ("2024-03-30T10:00+01:00", "2024-03-31T11:00:00+02:00", datetime(2024, 3, 30, 5, tzinfo=UTC), None),
        ("30.03.2024 10:00 CET", "31.03.2024 11:00 CEST", datetime(2024, 3, 30, 6), None),
        ("2024-03-30 09:00Z", "2024-03-31 14:30 +0530", datetime(2024, 3, 30, 5, tzinfo=UTC), None),
        ("03/30/2024 5:00 AM -04:00", "03/31/2024 9:00 AM UTC", datetime(2024, 3, 30, 5, tzinfo=UTC), None),
        ("2024-03-30 10:00", "2024-03-31 11:00", datetime(2024, 3, 30, 6), "Europe/Berlin"),
    ],
)
def test_offsets_and_daylight_saving(read, before, after, injected, zone):
    table = read(f"date,x [MBq] / {before},9 / {after},5", None, injected, time_zone=zone)
    assert table.curves[0].hours.tolist() == [4, 28]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("date,x [cps] / 2024-03-01,9 / 2024-03-02,5", "time of day"),
        ("date,x [cps] / 2024-03-01 00:00:00,9 / 2024-03-02 00:00:00,5", "time of day"),
        ("date,time,x [cps] / 2024-03-01,10:00,9 / 2024-03-02,,5", "has no time"),
        ("date,time,x [cps] / 2024-03-01,22:00,9 / ,06:00,5", "has no date"),
        ("injection date,date,x [MBq] / 2024-03-01 00:00:00,2024-03-02 10:00,5", "time of day"),
        ("Wann [h],x [MBq] / 4,9 / 24,5", "'Wann .h.'.*--columns"),
        ("time [h],x [MBq],y / 4,9,1.5 / 24,5,1.2", "'y' has no units.*--columns"),
        ("wer,time [h],x [MBq] / A,24,9 / B,25,5 / C,23.5,7", "--columns"),
        ("time [h],x [MBq] / 4,9 / 24,5 / 4,8 / 96,1 / 48,2 / 24,4", "several curves"),
        ("time [h],x [cps],taustaa [cps] / 0,90,5 / 24,40,6", "may be the background"),
        ("time [h],x [MBq],y [MBq] / 4,9,8 / ,7, / 24,,4", "has no time"),
        ("time [h],x [MBq] / 4,9 / #DIV/0!,7", "not a number"),
        ("Days,Hours,x [cps] / 0,2,90 / 1,2,40", "time of day"),
        ("time [h],scan time [h],x [cps] / 0,5,90 / 24,29,40", "differ"),
        ("Injection: 2024-03-01 10:00 / date,time [h],x [MBq] / 2024-03-02 10:00,48,9", "24 h by its date"),
        ("Organ,4,24 / liver [MBq],9,5", "HEADING=24 h"),
        ("time [h],a [cps],b [cps],c bkg [cps] / 4,9,8,1 / 24,5,4,1", "which curve"),
    ],
)
def test_what_is_unclear_is_refused(read, text, cause):
    with pytest.raises(InputError, match=cause):
        read(text)


def test_columns_can_be_mapped_and_each_is_accounted_for(read):
    hints = {"Wann": "time [h]", "Leer": "background", "QC": "ignore"}
    table = read("Wann,x [cps],Leer [cps],QC,Ort / 4,91,1,7,a / 24,51,1,7,a / #48,1,1,7,a / 96,11,1,7,a", columns=hints)
    assert curves_of(table) == {"x": A}
    assert table.accounts[0].meanings == {
        "Wann": "time [h]",
        "x [cps]": "readings, less the background [cps]",
        "Leer [cps]": "background [cps]",
        "QC": "not used",
        "Ort": "not understood",
    }
    assert "line 4" in table.notes[0] and "'Ort'" in table.notes[1]


@pytest.mark.parametrize(
    ("title", "cell", "measure", "value"),
    [
        ("x [%]", "12", "FIA", 0.12),
        ("x (% of injected activity)", "12", "FIA", 0.12),
        ("x [FIA]", "12%", "FIA", 0.12),
        ("x", "12 %", "FIA", 0.12),
        ("x %ID/g", "12", "FIA/mL", 0.12),
        ("x [kBq/g]", "12", "MBq/mL", 0.012),
        ("counts", "12", "cps", 12),
    ],
)
def test_units(read, title, cell, measure, value):
    (curve,) = read(f"time [h],{title} / 4,{cell} / 24,<LOD").curves
    assert (curve.measure, curve.values.tolist()) == (measure, [pytest.approx(value)])


@pytest.mark.parametrize(
    ("title", "style"), [("x [%IA]", "0.00%"), ("x [FIA]", "0%"), ("x", "0.0 %"), ("x [FIA]", '0.0"%"')]
)
def test_a_workbook_of_any_name_with_percent_cells_and_a_sheet_for_each_patient(tmp_path, title, style):
    book = openpyxl.Workbook()
    book.active.append(["Read me first"])
    for name, curve in (("A", A), ("B", B)):
        sheet = book.create_sheet(name)
        sheet.append(["time p.i.", title])
        for hour, value in zip(*curve, strict=True):
            sheet.append([timedelta(hours=hour), value / 100])
            sheet.cell(sheet.max_row, 2).number_format = style
    book.save(tmp_path / "ward.dat")
    found = curves_of(read_therapy_table(tmp_path / "ward.dat", None))
    assert found == {"A x": (A[0], [0.9, 0.5, 0.1]), "B x": (B[0], [0.8, 0.3, 0.05])}
    assert len(read_therapy_table(tmp_path / "ward.dat", None, hints=Hints(sheets=("b",))).curves) == 1


def test_inspect_and_the_record_show_each_column(tmp_path, cli):
    (tmp_path / "ward.csv").write_text("MRN,Wann,rate [cps],Notes\n7,1,90,\n7,24,40,x\n7,48,20,\n")
    mapping = ["--columns", "Wann=time [h]"]
    assert "--columns" in cli.refusal("inspect", tmp_path / "ward.csv")
    cli("tia", tmp_path / "ward.csv", *mapping, "--nuclide", "I-131", "--method", "mono", "-o", tmp_path / "out")
    (recorded,) = json.loads((tmp_path / "out/run.json").read_text())["results"]["tables"]
    meant = {"whose it is": ["MRN"], "time [h]": ["Wann"], "readings [cps]": ["rate [cps]"], "not used": ["Notes"]}
    shown = INSPECT.run(dataset=tmp_path / "ward.csv", columns="Wann=time [h]")
    assert recorded["columns"] == shown.tables[-1]["columns"] == meant and "MRN  ->  whose it is" in shown.summary()
    cli("tia", "--config", tmp_path / "out/settings.toml", "-o", tmp_path / "again", "--no-report")


def test_a_manifest_in_peoples_words(tmp_path):
    (tmp_path / "cohort.csv").write_text("MRN,Ordner,Injected activity (GBq),Age\n#4,a,7.4,60\n#4,b,,60\n")
    with pytest.raises(InputError, match="--columns"):
        find_runs(tmp_path / "cohort.csv", {})
    (run,) = find_runs(tmp_path / "cohort.csv", {"columns": ["Ordner=scan"]})
    assert find_runs(tmp_path / "cohort.csv", {"columns": ["Ordner=scan"], "rbe": 5})[0].options["rbe"] == 5
    assert run.name == "sub-4" and run.options == {"source": [str(tmp_path / n) for n in "ab"], "activity": "7.4GBq"}


def test_a_table_too_large_for_the_memory_is_refused(read):
    with pytest.raises(InputError, match=r"--memory 0.5GB"):
        read("time [h],x [MBq]" + "\n4,9" * 100_000, memory_gb=0.5)
