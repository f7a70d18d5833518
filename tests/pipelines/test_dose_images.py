"""Dose from scans: their CT, the correction for partial volume, and several cycles."""

import shutil
from dataclasses import replace

import nibabel
import numpy as np
import pydicom
import pytest

import tracermap
from test_images import exports as scanners
from tests import exports, spect
from tests.spect import HOT, Study, by_region
from tracermap.pipelines.dose import monte_carlo, transport

GRAY = 147.9 * 3.6e9 * 1.602176634e-13
"""From the electrons of 1 MBq·h of Lu-177 in a gram."""
BARE = {"units": "MBq*h/mL", "nuclide": "Lu-177", "no_report": True}


@pytest.fixture(autouse=True)
def few_histories(monkeypatch):
    monkeypatch.setattr(transport, "_HISTORIES", 20_000)
    monkeypatch.setattr(monte_carlo, "_MOST_EFFORT", 1)


def image(values, mm=8):
    return nibabel.Nifti1Image(np.asarray(values, "f4"), np.diag([mm, mm, mm, 1]))


def test_the_ct_of_the_first_scans_export_is_kept_for_dose(tmp_path):
    scans = [
        exports.save(tmp_path / f"scan{hours}", exports.spect(hours), exports.ct(hours, hounsfield=hounsfield))
        for hours, hounsfield in ((96, 0), (24, -480))
    ]
    tia = tracermap.tia(scans, tmp_path / "tia", no_report=True, **exports.QUICK)
    from_the_export = tracermap.dose(tia.maps["tia"], like=scans[1], **BARE)
    for folder in scans:
        shutil.rmtree(folder)
    kept, without = (tracermap.dose(tmp_path / "tia", no_report=True, no_ct=no_ct) for no_ct in (False, True))
    doses = [each.table[0]["d2_gy"] for each in (kept, from_the_export, without)]
    tia = 4 * exports.EFFECTIVE_H / np.log(2)
    assert doses == pytest.approx(tia * GRAY / np.array([0.52, 0.52, 1.04]), rel=0.06)
    assert "from the CT" in kept.summary() and "Without a CT" in without.summary()


def test_a_result_of_release_0_1_0_gets_the_ct_that_it_was_registered_through(tmp_path):
    scans = [exports.save(tmp_path / f"scan{hours}", exports.spect(hours)) for hours in (96, 24)]
    cts = [
        exports.save(tmp_path / f"ct{n}", exports.ct(hours, hounsfield=-480 * n)) for n, hours in enumerate((96, 24))
    ]
    tia = tracermap.tia(scans, ct=cts, no_report=True, **exports.QUICK)
    as_released = replace(
        tia, readings=[], layers={name: each for name, each in tia.layers.items() if name != "density"}
    )
    assert tracermap.dose(as_released).table[0]["d2_gy"] == pytest.approx(
        4 * exports.EFFECTIVE_H / np.log(2) * GRAY / 0.52, rel=0.06
    )


def test_another_patients_ct_in_the_export_is_not_used(tmp_path):
    ct = exports.ct(24, hounsfield=-480, PatientID=f"not {scanners.IDENTIFIER}", PatientName="Other^One")
    scans = [
        exports.save(tmp_path / "first", exports.spect(24), ct),
        exports.save(tmp_path / "next", exports.spect(96)),
    ]
    other = exports.save(tmp_path / "ct", ct)
    tia = tracermap.tia(scans, no_report=True, **exports.QUICK)
    assert "density" not in tia.maps
    with pytest.raises(tracermap.InputError, match="another patient"):
        tracermap.dose(tia, ct=other)


@pytest.mark.parametrize(("noise", "blank", "is_padding"), [(8, -1000, True), (0, -1024, True), (0, -1000, False)])
def test_slices_that_pad_a_short_ct_are_not_air(noise, blank, is_padding):
    hounsfield = np.pad(np.full((8, 8, 12), 40.0), ((2, 2), (2, 2), (0, 0)), constant_values=-1000)
    tia = hounsfield > 0
    hounsfield += noise * np.random.default_rng(0).normal(size=tia.shape)
    hounsfield[..., :3] = hounsfield[..., -2:] = blank
    dose = tracermap.dose(image(tia), ct=image(hounsfield), **BARE).maps["dose"].get_fdata()[4:8, 4:8].mean(axis=(0, 1))
    assert dose[[1, 2, 4, -2]] == pytest.approx(dose[6] * np.array([is_padding, is_padding, 1, is_padding]), rel=0.03)


def test_a_region_that_is_partly_air_says_so():
    hounsfield = np.zeros((8, 8, 8))
    hounsfield[:3] = -1000
    result = tracermap.dose(image(hounsfield > -500), ct=image(hounsfield), regions=np.ones((8, 8, 8), bool), **BARE)
    assert any("38% of" in warning and "air" in warning for warning in result.warnings)


@pytest.fixture(scope="module")
def cycles(tmp_path_factory):
    """Two studies and their results. In the second, each organ lies 9 mm elsewhere and holds 0.6 times as much."""
    folder, first = tmp_path_factory.mktemp("cycles"), Study(hours=(24, 96), counts=0)
    organs = {name: (*shape, (0.6 * size, *times)) for name, (*shape, (size, *times)) in spect.ORGANS.items()}
    later = Study(hours=(24, 96), moves=(Study.moving(9, hours=(), counts=0).moves[1],) * 2, organs=organs, counts=0)
    quick = {"method": "mono", "register": "off", "resolution": "13mm"}
    return [
        (study, tracermap.tia(**study.options, **quick, regions=study.regions(folder, name=f"cycle{number}")))
        for number, study in enumerate((first, later))
    ]


def test_the_corrected_dose_is_the_organs_own_within_its_deviation(cycles):
    study, tia = cycles[0]
    sharp = sum(study.tiac(name) * 7400 * share / share.sum() / 0.125 for name, share in study.shares[0].items())
    truth = tracermap.dose(nibabel.Nifti1Image(sharp, spect.AFFINE), **BARE).maps["dose"].get_fdata()
    rows = by_region(tracermap.dose(tia, no_report=True))
    for name in HOT:
        row, true = rows[name], np.median(truth[study.shares[0][name] == 1])
        assert row["mean_dose_pvc_gy"] == pytest.approx(true, abs=2 * row["mean_dose_pvc_sd_gy"]), name
    for name in ("spleen", "kidney"):
        true = np.median(truth[study.shares[0][name] == 1])
        assert (
            rows[name]["mean_dose_pvc_gy"] == pytest.approx(true, rel=0.08) and rows[name]["mean_dose_gy"] < 0.8 * true
        )


def test_the_corrected_dose_is_energy_over_mass_where_a_contour_takes_in_lung(cycles):
    study, tia = cycles[0]
    spleen = study.contour("spleen")
    density = np.where(spleen & (np.indices(spect.SHAPE)[2] > 43), 0.26, 1.0)
    ct = nibabel.Nifti1Image(1000 * (density - 1), spect.AFFINE)
    row = by_region(tracermap.dose(tia, ct=ct, method="local", no_report=True))["spleen"]
    mbq_h = by_region(tia)["spleen"]["tiac_pvc_h"] * 7400
    assert density[spleen].mean() < 0.95
    assert row["mean_dose_pvc_gy"] == pytest.approx(GRAY * mbq_h / (density[spleen].sum() * 0.125), rel=1e-3)


def test_cycles_add_organ_by_organ(cycles):
    options = {"method": "local", "alpha_beta": "2.6Gy", "repair_half_time": "2.8h", "no_report": True}
    alone = [by_region(tracermap.dose(tia, **options)) for _, tia in cycles]
    both, rigid = (
        by_region(tracermap.dose([tia for _, tia in cycles], register=how, **options)) for how in (None, "rigid")
    )
    for name in HOT:
        assert both[name]["mean_dose_gy"] == pytest.approx(1.6 * alone[0][name]["mean_dose_gy"], rel=0.04), name
        for column in ("mean_dose_pvc_gy", "bed_pvc_gy"):
            assert both[name][column] == pytest.approx(alone[0][name][column] + alone[1][name][column], rel=0.02)
    assert min(rigid[name]["mean_dose_gy"] / both[name]["mean_dose_gy"] for name in HOT) < 0.9


def test_a_correction_that_cannot_be_used_is_named(cycles, tmp_path):
    (study, first), (_, later) = cycles
    later = replace(
        later, table=[row | {"tiac_pvc_h": np.nan} if row["region"] == "node" else row for row in later.table]
    )
    masks = {"kidney": np.roll(study.contour("kidney"), 1, axis=0), "node": study.contour("node")}
    result = tracermap.dose([first, later], method="local", register="off", regions=study.regions(tmp_path, masks))
    assert not any(row.get("mean_dose_pvc_gy", 0) > 0 for row in result.table)
    assert [warning.rpartition(": ")[2] for warning in result.warnings if "corrected dose" in warning] == [
        "kidney.",
        "node.",
    ]


def test_a_weighted_dose_is_not_exported_as_physical(tmp_path):
    scan = exports.save(tmp_path / "scan", exports.spect(24))
    tia = tracermap.tia([scan, exports.save(tmp_path / "next", exports.spect(96))], no_report=True, **exports.QUICK)
    options = BARE | {"nuclide": "Ac-225", "method": "local", "like": scan, "dicom_out": True}
    for rbe, kind in ((None, "PHYSICAL"), (5, "EFFECTIVE")):
        tracermap.dose(tia.maps["tia"], tmp_path / kind, rbe=rbe, **options)
        assert pydicom.dcmread(tmp_path / kind / "dicom/rtdose.dcm").DoseType == kind
