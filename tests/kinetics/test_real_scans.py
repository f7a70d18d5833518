from itertools import groupby

import numpy as np
import pytest

import tracermap
from tests import real, studies


def by_scan(path):
    return [(scan, list(rows)) for scan, rows in groupby(studies.read_rows(path), lambda row: row["scan"])]


@pytest.mark.parametrize("method", ["logan", "ma1"])
def test_graphical_methods_match_kinfitr(data, method):
    for scan, rows in by_scan(data / "pbr28/kinfitr_plain.tsv"):
        found = real.by_region(
            real.pbr28(data, scan, method=method, t_star=real.last_frames(data / "pbr28" / scan / "tacs.tsv", 10))
        )
        assert [found[row["region"]] for row in rows] == pytest.approx(
            studies.column(rows, f"{method}_plain_dur_VT"), rel=0.01
        )


def test_two_tissue_model_matches_kinfitr(data):
    ratios = []
    for scan, rows in by_scan(data / "pbr28/kinfitr_corrected.tsv"):
        found = real.by_region(
            real.pbr28(data, scan, method="2tcm", delay=f"{rows[0]['delay_min']}min", blood_volume=0.05)
        )
        ratios += [found[row["region"]] / float(row["tcm2_VT"]) for row in rows if row["tcm2_at_bound"] == "FALSE"]
    assert np.median(np.abs(np.array(ratios) - 1)) < 0.03


@pytest.mark.parametrize(
    ("method", "column"), [("srtm", "srtm"), ("srtm2", "srtm2"), ("mrtm2", "mrtm2"), ("logan", "reflogan_dur")]
)
def test_reference_methods_match_kinfitr(data, method, column):
    ratios = []
    for scan, rows in by_scan(data / "simref/kinfitr_reference_values.tsv"):
        found = real.by_region(
            tracermap.pet(data / "simref" / scan / "tacs.tsv", reference="Reference", method=method), "dvr"
        )
        ratios += [found[row["region"]] / (1 + float(row[f"{column}_BPND"])) for row in rows]
    assert np.median(np.abs(np.array(ratios) - 1)) < 0.02


@pytest.mark.parametrize(("k2", "column"), [("none", "tpcclib_DVR_nok2"), ("0.2/min", "tpcclib_DVR_k2_0.2")])
def test_reference_logan_matches_tpcclib(data, k2, column):
    result = tracermap.pet(
        data / "pib/AD06_tacs.tsv", reference="cerebellum", method="logan", t_star="1200s", k2_ref=k2
    )
    rows, found = studies.read_rows(data / "pib/AD06_reference_values.tsv"), real.by_region(result, "dvr")
    assert [found[row["region"]] for row in rows] == pytest.approx(studies.column(rows, column), rel=0.01)


@pytest.mark.parametrize("study", ["pbr28", "mc1"])
def test_pooled_repeats_as_well_as_ma1(data, study):
    ours, ma1 = real.retests(data, study), real.retests(data, study, method="ma1", t_star="30min")
    assert real.variability(ours) <= 1.1 * real.variability(ma1)
    assert np.nanmax(ours / ma1) <= 1.5 and np.isfinite(ours).mean() > 0.99


def test_raw_blood_gives_the_dv_of_processed_blood(data):
    raw = real.pbr28(data, "jdcs_1", ("recording-autosampler", "recording-manual"), method="ma1", t_star="30min")
    assert real.by_region(raw) == pytest.approx(
        real.by_region(real.pbr28(data, "jdcs_1", method="ma1", t_star="30min")), rel=0.1
    )


def test_mislabelled_blood_is_refused_until_its_units_are_given(data):
    with pytest.raises(tracermap.InputError, match="--blood-units"):
        real.mc1(data, "sub-01_ses-blocked")
    assert 1 < np.nanmedian(studies.column(real.mc1(data, "sub-01_ses-blocked", blood_units="kBq/mL").table, "dv")) < 4


@pytest.mark.parametrize("person", ["sub-000", "sub-002", "sub-005"])
def test_total_body_fdg_is_recognised_and_matches_the_authors_patlak(data, person):
    folder = data / "fdg-total-body"
    result = tracermap.pet(folder / f"{person}_tacs.tsv", blood=folder / f"{person}_aorta.tsv", plasma_ratio=1)
    rows = {row["region"]: row for row in result.table}
    slopes = {(row["Subject"], row["region"]): row["slope"] for row in studies.read_rows(folder / "authors_patlak.tsv")}
    assert rows["Gray matter"]["ki"] == pytest.approx(float(slopes[person, "Gray matter"]), rel=0.16)
    assert np.isnan(rows["Gray matter"].get("dv", np.nan)) and rows["Lungs"]["k1"] < 0.06
