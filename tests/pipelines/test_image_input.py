"""`pet` without an arterial line: blood from the image or a table's column, manual samples, and a population."""

import csv
import json
from dataclasses import replace
from functools import cache
from unittest.mock import patch

import nibabel
import numpy as np
import pytest

import tracermap
from tests import bodies, studies
from tests.bodies import AORTA, MINUTES, SECONDS, TRUNK_KI, arterial
from tracermap.imaging.errors import InputError
from tracermap.imaging.load import load_study
from tracermap.imaging.overrides import Overrides

QUICK = {"method": "patlak", "t_star": "15min", "no_report": True, "motion": "off", "faulty_frames": "keep"}
TRUE_MEANS = bodies.frame_means(arterial())
VEINS = {
    "none": None,
    # All of the bolus passes it first, in a third of the heart's output.
    "feeding": (arterial(-9, 2) + 2.5 * arterial(-9, 2) * np.exp(-np.maximum(MINUTES - 0.4, 0) * 3)) / 1.1,
    "sticky": 3 * arterial(-2) / 1.1,
    "draining": 0.85 * arterial(10, 15) / 1.1,
}


@cache
def trunk(aorta_mm=24.0, vein="none"):
    return bodies.trunk(aorta_mm, VEINS[vein])


def only(labels, inside):
    return nibabel.Nifti1Image(inside.astype("u1"), labels.affine)


def label_mask(labels, label=AORTA):
    return only(labels, np.asarray(labels.dataobj) == label)


def area_error(result):
    return np.sum(result.input_function.curve(MINUTES[MINUTES < 60])) / np.sum(arterial()[MINUTES < 60]) - 1


def peak_error(result):
    return 1.1 * result.image_input.corrected.max() / TRUE_MEANS.max() - 1


def frames_from(pet, first):
    sidecar = pet.extra | studies.sidecar(SECONDS[first:]) | {"TracerRadionuclide": "F18"}
    return nibabel.Nifti1Image(np.asarray(pet.dataobj)[..., first:], pet.affine, extra=sidecar)


@pytest.mark.parametrize(("aorta_mm", "vein"), [(16, "none"), (34, "none"), (24, "feeding"), (20, "draining")])
@pytest.mark.parametrize("blood", ["auto", "mask"])
def test_the_aorta_of_any_width_beside_a_vein_and_a_lesion(blood, aorta_mm, vein):
    pet, labels = trunk(aorta_mm, vein)
    result = tracermap.pet(pet, blood=label_mask(labels) if blood == "mask" else blood, plasma_ratio=1.1, **QUICK)
    assert abs(area_error(result)) < 0.03 and abs(peak_error(result)) < 0.05
    used = result.image_input.voxels
    assert bodies.halved(np.asarray(labels.dataobj) == AORTA).T[used.box][used.inside].min() > 0.5


@pytest.mark.parametrize("kind", ["small", "generous", "displaced", "heart"])
def test_a_mask_need_not_follow_the_vessel(kind):
    pet, labels = trunk()
    grid, drawn = bodies.axes(labels.shape, bodies.TRUNK_MM), np.asarray(labels.dataobj)
    inside = {
        "small": bodies.ellipsoid(grid, (-16, -18, -20), (5, 5, 15)),
        "generous": bodies.ellipsoid(grid, (-16, -18, -30), (17, 17, 45)),
        "displaced": np.roll(drawn == AORTA, 2, axis=0),
        "heart": drawn == bodies.HEART,
    }[kind]
    assert abs(area_error(tracermap.pet(pet, blood=only(labels, inside), plasma_ratio=1.1, **QUICK))) < 0.03


def test_auto_passes_over_a_vein_that_stays_bright():
    assert abs(area_error(tracermap.pet(trunk(24, "sticky")[0], blood="auto", plasma_ratio=1.1, **QUICK))) < 0.04


def test_a_narrow_vessel_needs_the_resolution_or_samples():
    pet, labels = trunk(10.0)
    given = {"blood": label_mask(labels), "plasma_ratio": 1.1, **QUICK}
    with pytest.raises(InputError, match="too narrow"):
        tracermap.pet(pet, **given)
    assert abs(area_error(result := tracermap.pet(pet, resolution="7mm", **given))) < 0.1
    assert abs(area_error(result)) < 2 * result.input_function.relative_sd["ki"]
    given |= {"blood": [label_mask(labels), bodies.blood_table(seconds=[900, 1800, 3000])], "plasma_ratio": None}
    assert abs(area_error(tracermap.pet(pet, **given))) < 0.04


@pytest.mark.parametrize("label", [bodies.MUSCLE, bodies.LIVER, bodies.LESION, bodies.SPLEEN])
def test_a_mask_without_an_arterial_bolus_is_refused(label):
    pet, labels = trunk()
    with pytest.raises(InputError, match=r"no (arterial )?bolus"):
        tracermap.pet(pet, regions=labels, blood=str(label), plasma_ratio=1.1, **QUICK)


def test_auto_refuses_a_head_and_a_late_scan():
    for pet in (bodies.head().pet, frames_from(trunk()[0], 19)):
        with pytest.raises(InputError, match="no aorta is to be seen"):
            tracermap.pet(pet, blood="auto", plasma_ratio=1.1, **QUICK)


def test_a_name_from_the_command_line_is_saved_and_repeated(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pet, labels = trunk()
    nibabel.save(pet, "pet.nii"), nibabel.save(labels, "labels.nii")
    (tmp_path / "pet.json").write_text(json.dumps(pet.extra))
    (tmp_path / "labels.tsv").write_text(f"index\tname\n{AORTA}\taorta\n{bodies.MUSCLE}\tmuscle\n")
    words = "pet", "pet.nii", "--regions", "labels.nii:muscle", "--blood", "aorta", "--method", "patlak"
    assert "--plasma-ratio" in cli.refusal(*words, "-o", "refused")
    cli(*words, "--plasma-ratio", "1.1", "-o", "first")
    cli("pet", "--config", "first/settings.toml", "--no-report", "-o", "second")
    first, second = tracermap.load("first"), tracermap.load("second")
    assert first.table == second.table and first.image_input.voxels.size > 20
    cli("tacs", "pet.nii", "--regions", "labels.nii", "-o", "curves.tsv")
    cli(*words[:4], "--blood", "curves.tsv:aorta", *words[6:], "--plasma-ratio", "1.1", "--no-report", "-o", "third")
    assert "cannot be corrected for spill" in " ".join(tracermap.load("third").warnings)


def table(blood=TRUE_MEANS / 1.1, first=0, tissue=None):
    tissue = bodies.trapped(0.3, 0.5, 0.2, 0.05, 4)[0] if tissue is None else tissue
    curves = np.column_stack([blood, bodies.frame_means(tissue)])
    return studies.curve_table(curves[first:], SECONDS[first:])


def test_a_column_is_taken_as_frame_means():
    result = tracermap.pet(table(), blood="r0", plasma_ratio=1.1, **QUICK)
    means = result.input_function.curve.means(result.image_input.frames)
    assert means[2:] == pytest.approx(TRUE_MEANS[2:], rel=0.005) and means[:2].max() < 0.02 * means.max()
    assert result.table[1]["ki"] == pytest.approx(TRUNK_KI[bodies.LESION], rel=0.01)


@pytest.mark.parametrize("columns", [("plasma", "whole blood"), ("plasma",)])
def test_manual_samples_set_scale_ratio_and_parent_fraction(columns):
    parent, ratio = 0.2 + 0.8 / (1 + (MINUTES / 15) ** 1.5), 1.2 + 0.2 * MINUTES / (MINUTES + 20)
    plasma, minutes = arterial() / parent, np.array([5, 10, 20, 30, 45, 58])
    measured = {"plasma": plasma, "whole blood": plasma / ratio}
    samples = {f"{name} [Bq/mL]": np.interp(minutes, MINUTES, measured[name]) for name in columns}
    samples |= {"time [min]": minutes, "parent fraction": np.interp(minutes, MINUTES, parent)}
    curves = table(0.7 * bodies.frame_means(plasma / ratio), tissue=0.3 * bodies.convolved(arterial(), 0.3 / 4))
    result = tracermap.pet(curves, blood=["r0", samples], blood_volume=0, **QUICK | {"method": "logan"})
    assert result.table[1]["dv"] == pytest.approx(4, rel=0.025)


def test_a_metabolised_tracer_needs_a_parent_fraction(tmp_path):
    (sidecar := tmp_path / "pet.json").write_text('{"TracerName": "PBR28"}')
    given = {"plasma_ratio": 1.1, "sidecar": sidecar, **QUICK}
    with pytest.raises(InputError, match="metabolised"):
        tracermap.pet(table(), blood="r0", **given)
    parent = {"time [min]": [5, 15, 30, 60], "parent fraction": [0.9, 0.6, 0.4, 0.2]}
    assert tracermap.pet(table(), blood=["r0", parent], **given).input_function.parent_fraction is not None


POPULATION = {
    "time [s]": bodies.blood_table()["time [s]"],
    "plasma": 1e-4 * bodies.blood_table(arterial(fast=4.6))["plasma [Bq/mL]"],
}
LATE = 19
"""The frame that starts at 30 min."""


@pytest.mark.parametrize(
    "blood", ["r0", bodies.blood_table(seconds=[2400]), bodies.blood_table(seconds=[1800, 2700, 3500])]
)
def test_a_population_supplies_the_time_before_a_late_scan(blood):
    given = {"blood": blood, "plasma_ratio": 1.1 if isinstance(blood, str) else None, **QUICK}
    row = tracermap.pet(table(first=LATE), population_input=POPULATION, **given).table[1]
    assert row["ki"] == pytest.approx(TRUNK_KI[bodies.LESION], rel=0.025)
    with pytest.raises(InputError, match="--population-input"):
        tracermap.pet(table(first=LATE), **given)


def test_a_late_image_and_a_region_that_is_not_blood():
    pet, labels = trunk()
    given = {"regions": labels, "plasma_ratio": 1.1, "population_input": POPULATION, **QUICK}
    assert abs(area_error(tracermap.pet(frames_from(pet, LATE), blood=str(AORTA), **given))) < 0.04
    with pytest.raises(InputError, match="does not fall as the population's"):
        tracermap.pet(frames_from(pet, LATE), blood=str(bodies.LESION), **given)


def test_a_population_fills_a_pause_and_yields_to_a_whole_scan():
    kept = (SECONDS[:, 1] <= 600) | (SECONDS[:, 0] >= 2700)
    given = {"blood": "r0", "plasma_ratio": 1.1, "population_input": POPULATION, **QUICK}
    assert abs(area_error(tracermap.pet({name: values[kept] for name, values in table().items()}, **given))) < 0.01
    whole = tracermap.pet(table(), **given)
    assert whole.table == tracermap.pet(table(), **given | {"population_input": None}).table
    assert "--population-input was not used" in " ".join(whole.warnings)


@pytest.mark.parametrize("subject", ["sub-000", "sub-002", "sub-005"])
def test_grey_matter_of_real_total_body_scans(subject, data):
    with (data / "fdg-total-body/authors_patlak.tsv").open() as file:
        slopes = {(row["Subject"], row["region"]): float(row["slope"]) for row in csv.DictReader(file, delimiter="\t")}
    result = tracermap.pet(data / f"fdg-total-body/{subject}_tacs.tsv", blood="Aorta", plasma_ratio=1, no_report=True)
    (ki,) = [row["ki"] for row in result.table if row["region"] == "Gray matter"]
    assert ki == pytest.approx(slopes[subject, "Gray matter"], rel=0.25)


def test_slices_with_times_of_their_own():
    """As in continuous bed motion: the upper half is scanned 20 s later in each frame."""
    pet, labels = trunk()
    series = load_study([frames_from(pet, LATE)], Overrides())
    start = series.timeline.start + 20.0 * (np.arange(pet.shape[2]) >= pet.shape[2] // 2)
    timeline = replace(series.timeline, start=start, duration=np.broadcast_to(series.timeline.duration, start.shape))
    given = {"regions": labels, "blood": str(AORTA), "plasma_ratio": 1.1, "population_input": POPULATION, **QUICK}
    with patch("tracermap.pipelines.pet.job.open_study", return_value=replace(series, timeline=timeline)):
        result = tracermap.pet(pet, resolution="7mm", **given)
    assert abs(area_error(result)) < 0.04
    assert result.table[2]["ki_pvc"] == pytest.approx(TRUNK_KI[bodies.LESION], rel=0.06)
