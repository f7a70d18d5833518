"""`tia FOLDER`, on exports that hold more than one injection's scans."""

import re
import shutil

import numpy as np
import pydicom
import pytest

import tracermap
from test_images import exports as scanners
from tests.exports import KIDNEY_TIAC_H, QUICK, contours, ct, diagnostic_pet, save, spect
from tracermap.pipelines.demo import phantoms

HOURS = (4, 24, 96)
FLAGS = [word for name, value in QUICK.items() for word in (f"--{name}", value)]


def cycle(day=0, **attributes):
    return [spect(hours, day, **attributes) for hours in HOURS]


def times(result):
    return [round(scan.hours) for scan in result.image.scans]


def first_density(result):
    return float(np.nanmean(result.maps["density"].get_fdata()))


@pytest.mark.parametrize("zipped", [False, True])
def test_one_injection_is_found_among_all_else(zipped, tmp_path, cli):
    clutter = [
        diagnostic_pet(),
        ct(0, name="staging", hounsfield=900),
        contours(0, name="staging", region="old lesion"),
        spect(4, series=3, scale=0.3, CorrectedImage=["DECY"]),
        spect(24, series=4, scale=1.2, CorrectedImage=["DECY", "ATTN"]),
        spect(24, series=5, Units="CNTS"),
        spect(96, series=6, scale=9, ImageType=["DERIVED", "SECONDARY", "MIP"]),
        spect(96, series=7),
        spect(96, series=10, Rows=None, PixelData=None, SOPClassUID=pydicom.uid.RawDataStorage),
        spect(50, SeriesType=["GATED", "IMAGE"], RadionuclideHalfLife=None),
        ct(4, series=8, hounsfield=500, ImageType=["ORIGINAL", "PRIMARY", "LOCALIZER"]),
    ]
    folder = save(tmp_path / "export", *cycle(), ct(4, hounsfield=-500), ct(24), contours(24), *clutter)
    source = shutil.make_archive(folder, "zip", folder) if zipped else folder
    printed = cli("tia", source, *FLAGS, "-o", tmp_path / "tia")
    result = tracermap.load(tmp_path / "tia")
    assert times(result) == list(HOURS) and first_density(result) == pytest.approx(0.5, abs=0.05)
    assert {row["region"]: row["tiac_h"] for row in result.table} == {"kidney": pytest.approx(KIDNEY_TIAC_H, rel=0.01)}
    assert "Chose 3 of 17 series as the scans of 7400 MBq of Lu-177" in printed
    assert re.search(r"CT from series \w+, contours from series \w+", printed) and "Left out: series" in printed
    assert "1.2.826" not in (tmp_path / "tia/run.json").read_text()


def test_several_injections_are_listed_and_one_can_be_chosen(tmp_path, cli):
    folder = save(tmp_path / "export", *cycle(), *cycle(56, scale=0.5)[:2], contours(4), contours(4, 56))
    message = cli.refusal("tia", folder, *FLAGS, "-o", tmp_path / "out")
    assert "1: 7400 MBq of Lu-177 at 2024-03-01 10:00" in message and "2: 7400 MBq of Lu-177 at 2024-04-26" in message
    assert "--injection" in message and "--injected-at" not in message
    for choice in ({"injection": 2}, {"series": re.findall(r"series ([\w,]+)", message)[1]}):
        result = tracermap.tia(folder, **QUICK, **choice)
        assert times(result) == [4, 24] and result.table[0]["tiac_h"] == pytest.approx(KIDNEY_TIAC_H / 2, rel=0.01)
    assert "only 2 injections" in cli.refusal("tia", folder, "--injection", 3, "-o", tmp_path / "out")
    assert "2 injections" in cli.refusal("tia", folder, "--injected-at", "2024-03-01T10:00", "-o", tmp_path / "out")


def test_dose_joins_the_study_of_the_chosen_injection_and_our_own_output_is_no_scan(tmp_path):
    second = cycle(56)
    folder = save(tmp_path / "export", *cycle(), *second)
    for _ in range(2):
        tracermap.tia(folder, folder / "tia", injection=2, dicom_out=True, overwrite=True, **QUICK)
    tracermap.dose(folder / "tia", tmp_path / "dose", method="local", dicom_out=True)
    assert pydicom.dcmread(tmp_path / "dose/dicom/rtdose.dcm").StudyInstanceUID == second[0][0].StudyInstanceUID


def test_another_patient_is_never_passed_over_in_silence(tmp_path, cli):
    other = scanners.changed(diagnostic_pet(), PatientID="other", PatientName="Panza^Sancho")
    message = cli.refusal("tia", save(tmp_path / "export", *cycle(), other), "-o", tmp_path / "out")
    assert "more than one patient" in message and "Panza" not in message and "Quixote" not in message


def test_headers_that_date_the_injection_to_each_scan_are_mended_by_the_option(tmp_path, cli):
    late = spect(24, RadiopharmaceuticalStartDateTime="20240302100000")
    folder = save(tmp_path / "export", spect(4), late)
    assert "give --injected-at" in cli.refusal("tia", folder, "-o", tmp_path / "out")
    assert times(tracermap.tia(folder, injected_at="2024-03-01T10:00", **QUICK)) == [4, 24]


def test_two_reconstructions_are_a_doubt_and_the_example_in_the_message_settles_it(tmp_path, cli):
    folder = save(tmp_path / "export", *cycle(), spect(24, series=5, scale=1.1), contours(4))
    example = re.search(r"as in --series ([\w,]+)", cli.refusal("tia", folder, "-o", tmp_path / "out"))[1]
    result = tracermap.tia(folder, series=example, **QUICK)
    assert times(result) == list(HOURS) and result.table[0]["region"] == "kidney"


def test_a_damaged_scan_stops_the_run_only_if_it_is_of_this_injection(tmp_path, cli):
    def holed(files):
        return files[:2] + files[3:]

    assert times(tracermap.tia(save(tmp_path / "a", *cycle(), holed(diagnostic_pet())), **QUICK)) == list(HOURS)
    for name, others in {"b": cycle(), "c": [diagnostic_pet()]}.items():
        folder = save(tmp_path / name, *others, holed(spect(168)))
        assert "slices are missing" in cli.refusal("tia", folder, "-o", tmp_path / "out")


def test_a_scan_that_is_only_there_in_counts_is_left_out_with_a_warning(tmp_path):
    result = tracermap.tia(save(tmp_path, *cycle(), spect(168, Units="CNTS")), **QUICK)
    assert times(result) == list(HOURS) and any("that scan was left out" in each for each in result.warnings)


def test_beds_are_not_taken_for_time_points(tmp_path, cli):
    lower = scanners.AFFINE + np.outer([0, 0, 28, 0], [0, 0, 0, 1])
    folder = save(tmp_path / "export", spect(4), spect(4.3, series=2, name=(0, 4), affine=lower))
    assert "beds of one scan" in cli.refusal("tia", folder, "-o", tmp_path / "out")


def test_a_joined_scan_wins_over_its_beds(tmp_path):
    def bed(hours, series, slices):
        return scanners.changed(spect(hours, series=series, name=(0, 4))[slices], NumberOfSlices=3)

    result = tracermap.tia(save(tmp_path, bed(4, 2, np.s_[:3]), bed(4.3, 3, np.s_[3:]), *cycle()), **QUICK)
    assert [scan.grid.shape[0] for scan in result.image.scans] == [6, 6, 6]


def test_rival_contours_are_a_doubt_unless_one_says_that_it_follows_the_other(tmp_path, cli):
    first, second = contours(4, right=3.5), contours(4, series=10)
    folder = save(tmp_path / "a", *cycle(), first, second, contours(4, series=11, region="other"))
    assert "outline the same region" in cli.refusal("tia", folder, "-o", tmp_path / "out")
    assert [row["region"] for row in tracermap.tia(folder, without="contours", **QUICK).table] == ["field of view"]
    second[0].PredecessorStructureSetSequence = [scanners.item(ReferencedSOPInstanceUID=first[0].SOPInstanceUID)]
    result = tracermap.tia(save(tmp_path / "b", *cycle(), first, second), **QUICK)
    assert result.table[0]["tiac_h"] == pytest.approx(KIDNEY_TIAC_H, rel=0.01)


def test_with_one_frame_of_reference_for_all_days_time_and_references_decide(tmp_path):
    scans, drawn = [spect(hours, series=hours, name="all") for hours in HOURS], contours(24, name="all")
    drawn[0].ReferencedSeriesSequence = [scanners.item(SeriesInstanceUID=scans[1][0].SeriesInstanceUID)]
    cts = [ct(hours, series=100 - hours, name="all", hounsfield=-500 * (hours == 4)) for hours in HOURS]
    folder = save(tmp_path, *scans, *cts, drawn)
    result = tracermap.tia(folder, **QUICK)
    assert first_density(result) == pytest.approx(0.5, abs=0.05)
    assert result.record.settings["regions_drawn_on"] == {"value": "the scan at 24.00 h", "origin": "read"}
    assert "density" not in tracermap.tia(folder, without="ct", **QUICK).maps


def test_the_folder_gives_what_naming_every_file_gives(torso, torso_files, tmp_path):
    scans = [torso_files / f"scan{number}" for number in (1, 2)]
    for number, scan in enumerate(scans):
        shutil.copytree(scan, tmp_path / scan.name)
        like = pydicom.dcmread(scan / "00001.dcm")
        body = np.where(torso.labels.T > 0, 30 * torso.labels.T, -1000)
        files = ct(0, shape=body.shape, affine=torso.affine, hounsfield=body, name=number, PatientID=like.PatientID)
        save(tmp_path / f"ct{number}", scanners.changed(files, FrameOfReferenceUID=like.FrameOfReferenceUID))
    options = {"method": "mono", "register": "rigid"}
    found, named = tracermap.tia(tmp_path, **options), tracermap.tia(scans, ct=sorted(tmp_path.glob("ct*")), **options)
    assert any("their CTs" in sentence for sentence in found.record.methods)
    assert found.image.injected_mbq == phantoms.INJECTED_MBQ
    for name in ("tiac", "density"):
        np.testing.assert_array_equal(found.maps[name].get_fdata(), named.maps[name].get_fdata())
