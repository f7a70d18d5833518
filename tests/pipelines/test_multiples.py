"""MRglu and DV/fP."""

import numpy as np
import pytest

import tracermap
from tests import studies
from tracermap.pipelines.cohort.runs import BidsNaming
from tracermap.pipelines.demo import exports, phantoms

SECONDS = studies.frame_seconds()
RATES = np.array([[0.1, 0.15, 0.05, 1e-9], [0.3, 0.1, 0, 1]])
CURVES = studies.curve_table(phantoms.frame_curves(RATES, SECONDS), SECONDS)
GLUCOSE = {"glucose": "5mmol/L", "lumped_constant": 0.5}


def fit(method, **options):
    return tracermap.pet(CURVES, blood=phantoms.blood_table(), method=method, **options)


@pytest.mark.parametrize("glucose", ["5mmol/L", "90 mg/dL"])
def test_mrglu(glucose):
    row = fit("patlak", glucose=glucose, lumped_constant=0.5, t_star="40min").table[0]
    assert row["mrglu"] == pytest.approx(0.025 * 5 / 0.5 * 100, rel=0.01)
    assert row["mrglu_sd"] / row["mrglu"] == pytest.approx(row["ki_sd"] / row["ki"])


def test_dv_fp():
    row = fit("ma1", free_fraction="5%").table[1]
    assert row["dv_fp"] == pytest.approx(60, rel=0.01) and row["dv_fp_sd"] == pytest.approx(20 * row["dv_sd"])


@pytest.mark.parametrize(
    ("method", "options", "cause"),
    [
        ("patlak", {"glucose": "5mmol/L"}, "Give --lumped-constant"),
        ("patlak", {"lumped_constant": 0.65}, "Give --glucose"),
        ("patlak", GLUCOSE | {"glucose": "5"}, "fitting unit"),
        ("patlak", GLUCOSE | {"glucose": "90mmol/L"}, "Check its unit"),
        ("logan", GLUCOSE, "--glucose.*applies to Ki"),
        ("patlak", {"free_fraction": 0.05}, "--free-fraction.*applies to DV"),
        ("logan", {"free_fraction": 5}, "not a fraction"),
    ],
)
def test_refusals(method, options, cause):
    with pytest.raises(tracermap.InputError, match=cause):
        fit(method, **options)


@pytest.mark.parametrize(
    ("options", "name", "source", "factor"),
    [
        ({"method": "patlak", **GLUCOSE}, "mrglu", "ki", 1000),
        ({"method": "ma1", "free_fraction": 0.1}, "dv_fp", "dv", 10),
    ],
)
def test_maps_reach_dicom_and_the_report(options, name, source, factor, head, head_files, tmp_path):
    exports.save_dicom(tmp_path / "dicom", head, range(len(head.seconds)), "C-11", 370, corrected=True)
    out = tmp_path / "out"
    result = tracermap.pet(
        tmp_path / "dicom", blood=head_files / "blood.tsv", motion="off", dicom_out=True, out=out, **options
    )
    for ending in ("", "_sd"):
        expected = factor * result.maps[source + ending].get_fdata()
        np.testing.assert_allclose(result.maps[name + ending].get_fdata(), expected, rtol=1e-5)
    assert (out / f"dicom/{name}_parametric_map.dcm").is_file()
    assert result.layers[name].quantity.title in (out / "report.html").read_text("utf-8")


def test_bids_labels_hold_no_underscore():
    naming = BidsNaming("sub-1", "MA1", None, None, 0)
    assert naming.name("dv_fp_sd.nii.gz") == "sub-1_model-MA1_meas-VTfP_desc-sd_mimap.nii.gz"
    assert naming.name("delay_s.nii.gz") == "sub-1_model-MA1_meas-delays_mimap.nii.gz"
