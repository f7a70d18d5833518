"""`bids` with a FreeSurfer folder or blood from the scan, and `group --compare`."""

import json
import shutil

import nibabel
import numpy as np
import pytest
from scipy import stats

import tracermap
from tests import bodies, studies
from tracermap.kinetics.sessions import lassen, repeatability

QUICK = "--method", "ma1", "--t-star", "20min", "--no-report"
VND, BINDING = 2.0, np.array([0.3, 0.8, 1.5, 2.2, 3.0])
REGIONS = ["cerebellum", "frontal", "thalamus", "caudate", "putamen"]
OCCUPANCIES = {"a": 0.3, "b": 0.6, "c": 0.85}


def add_scan(root, subject, session):
    folder, name = root / f"sub-{subject}/ses-{session}/pet", f"sub-{subject}_ses-{session}"
    folder.mkdir(parents=True)
    (folder / f"{name}_pet.json").write_text(json.dumps(studies.sidecar(bodies.SECONDS)))
    studies.save_columns(folder / f"{name}_recording-manual_blood.tsv", bodies.blood_table())
    return folder, name


@pytest.fixture(scope="module")
def blocking(tmp_path_factory):
    """Three people before and after a drug, and one without a second scan. Their CSF has no VND of tissue."""
    root = tmp_path_factory.mktemp("blocking")
    scans = [(who, "baseline", 0) for who in "abcd"] + [(who, "blocked", share) for who, share in OCCUPANCIES.items()]
    for subject, session, occupancy in scans:
        folder, name = add_scan(root / "raw", subject, session)
        volumes = dict(zip(REGIONS, VND * (1 + BINDING * (1 - occupancy)), strict=True)) | {"CSF": 0.5}
        curves = {k: bodies.frame_means(0.3 * bodies.convolved(bodies.arterial(), 0.3 / v)) for k, v in volumes.items()}
        times = dict(zip(("frame_start", "frame_end"), bodies.SECONDS.T, strict=True))
        studies.save_columns(folder / f"{name}_tacs.tsv", times | curves)
    tracermap.bids(root / "raw", root / "out", method="ma1", t_star="20min", no_report=True)
    return "bids", root / "raw", root / "out", "group"


def test_each_persons_occupancy_and_vnd(blocking, cli):
    assert "only one of the two sessions: sub-d" in cli(*blocking, "--compare", "baseline,ses-blocked")
    page = (blocking[2] / "group.html").read_text("utf-8")
    assert all(words in page for words in ("Occupancy 60.0", "VND 2.00", "Fall in blocked", "Variability (%)"))
    rows = studies.read_rows(blocking[2] / "group_occupancy.tsv")
    assert studies.column(rows, "occupancy") == pytest.approx(list(OCCUPANCIES.values()), abs=0.005)
    assert studies.column(rows, "vnd") == pytest.approx([VND] * 3, rel=0.01)
    assert {row["region"] for row in studies.read_rows(blocking[2] / "group_lassen.tsv")} == set(REGIONS)
    (putamen,) = [row for row in studies.read_rows(blocking[2] / "group_retest.tsv") if row["region"] == "putamen"]
    falls = 3 * np.array(list(OCCUPANCIES.values()))
    assert float(putamen["variability_percent"]) == pytest.approx(np.mean(200 * falls / (8 - falls)), rel=0.01)
    cli(*blocking, "--compare", "baseline,blocked", "--lassen-regions", "ca*,putamen,frontal", "--no-report")
    assert studies.column(studies.read_rows(blocking[2] / "group_occupancy.tsv"), "regions").tolist() == [3] * 3
    cli(*blocking, "--no-report")
    assert not list(blocking[2].glob("group_*"))


def test_comparisons_that_cannot_be_made(blocking, cli):
    assert "Choose two of: baseline, blocked" in cli.refusal(*blocking, "--compare", "test,retest")
    assert "two different sessions" in cli.refusal(*blocking, "--compare", "baseline")
    assert "group level" in cli.refusal(*blocking[:3], "--compare", "baseline,blocked")


def test_the_icc_is_that_of_an_analysis_of_variance():
    rng = np.random.default_rng(0)
    first, second = rng.normal(10, 2, 12) + rng.normal(0, 1, (2, 12))
    ratio = stats.f_oneway(*np.column_stack([first, second])).statistic
    assert repeatability(first, second).icc == pytest.approx((ratio - 1) / (ratio + 1))
    found = [repeatability(*(rng.normal(10, 2, 12) + rng.normal(0, 1, (2, 12)))) for _ in range(400)]
    assert np.mean([each.icc_low < 0.8 < each.icc_high for each in found]) == pytest.approx(0.95, abs=0.03)
    assert np.mean([each.icc_sd for each in found]) == pytest.approx(np.std([each.icc for each in found]), rel=0.2)


def test_the_deviations_of_a_lassen_plot_cover_the_truth():
    rng, baseline = np.random.default_rng(0), np.linspace(3, 9, 30)
    blocked = (VND + 0.4 * (baseline - VND)) * rng.normal(1, 0.03, (400, 1)) + rng.normal(0, 0.1, (400, 30))
    found = [lassen(baseline, each, 0.03) for each in blocked]
    assert 0.92 < np.mean([abs(each.occupancy - 0.6) < 2 * each.occupancy_sd for each in found]) < 0.99
    assert 0.92 < np.mean([abs(each.vnd - VND) < 2 * each.vnd_sd for each in found]) < 0.99
    assert np.isnan(lassen(baseline, baseline + 0.1 * (-1) ** np.arange(30)).vnd)


def test_the_occupancy_of_real_scans_is_that_of_a_plain_lassen_fit(data, tmp_path):
    for file in data.glob("mc1/sub-0[357]_*/*"):
        folder = (tmp_path / "raw").joinpath(*file.parent.name.split("_"), "pet")
        folder.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(file, folder / file.name)
    tracermap.bids(tmp_path / "raw", tmp_path / "out", method="ma1", no_report=True)
    group = tracermap.bids(tmp_path / "raw", tmp_path / "out", "group", compare="baseline,blocked", no_report=True)
    assert len(group.comparison.occupancy) == 3
    for found in group.comparison.occupancy:
        own = [row for row in group.table if row["participant_id"] == found["participant_id"]]
        used = {row["region"] for row in group.comparison.points if row["participant_id"] == found["participant_id"]}
        baseline, blocked = (
            np.array([row["VT"] for row in own if row["session"] == session and row["region"] in used])
            for session in ("baseline", "blocked")
        )
        line = stats.linregress(baseline, baseline - blocked)
        assert len(used) > 85 and found["occupancy"] == pytest.approx(line.slope)
        assert line.stderr <= found["occupancy_sd"] < 1.5 * line.stderr
        is_clear = line.slope > 2 * found["occupancy_sd"]
        assert found["vnd"] == pytest.approx(-line.intercept / line.slope if is_clear else np.nan, nan_ok=True)


def test_raw_scans_with_a_freesurfer_folder(cli, tmp_path):
    person, mri = bodies.head(), tmp_path / "raw/derivatives/freesurfer/sub-1/mri"
    folder, name = add_scan(tmp_path / "raw", 1, "baseline")
    nibabel.save(person.pet, folder / f"{name}_pet.nii")
    mri.mkdir(parents=True)
    labels = np.array([0, 1003, 2003, 2, 12, 51, 8], "i4")[np.asarray(person.labels.dataobj)]
    nibabel.save(nibabel.MGHImage(labels, person.labels.affine), mri / "aparc+aseg.mgz")
    nibabel.save(nibabel.MGHImage(person.mr.get_fdata(dtype="f4"), person.mr.affine), mri / "brain.mgz")
    (mri / "FreeSurferColorLUT.txt").write_text("12 Left-Putamen 236 13 176 0\n")
    words = "bids", tmp_path / "raw", tmp_path / "out", *QUICK, "--seg", "aparc+aseg:12,cortex=1003+2003"
    cli(*words, "--resolution", "7mm", "--reference", "8")
    prefix = tmp_path / f"out/sub-1/ses-baseline/pet/{name}"
    rows = studies.read_rows(prefix.with_name(f"{name}_seg-aparcaseg_model-MA1_kinpar.tsv"))
    assert [row["region"] for row in rows] == ["Left-Putamen", "cortex"] and "VT_pvc-se" in rows[0]
    assert studies.column(rows, "DVR_pvc") == pytest.approx([14 / 4, 7 / 4], rel=0.05)
    assert prefix.with_name(f"{name}_model-MA1_meas-VTpvc_mimap.nii.gz").is_file()
    assert person.error_mm(np.loadtxt(next(prefix.parent.glob("*anat_to_pet.txt")))) < 0.4
    assert "1 unchanged" in cli(*words, "--resolution", "7mm", "--reference", "8")


def test_a_cohort_takes_its_blood_from_each_scan(cli, tmp_path):
    folder, name = add_scan(tmp_path / "raw", 1, "baseline")
    nibabel.save(bodies.trunk()[0], folder / f"{name}_pet.nii")
    (blood,) = folder.glob("*_blood.tsv")
    studies.save_columns(blood, bodies.blood_table(seconds=[900, 2400]))
    words = "bids", tmp_path / "raw", tmp_path / "out", "--method", "patlak", "--no-report"
    assert "everyone's blood" in cli.refusal(*words, "--blood", blood)
    cli(*words, "--blood", "auto")
    ki = nibabel.load(next((tmp_path / "out").rglob("*meas-Ki_mimap.nii.gz"))).get_fdata()
    middle = bodies.ellipsoid(bodies.axes(ki.shape, 2 * bodies.TRUNK_MM), bodies.LESION_AT, 6)
    assert ki[middle].mean() == pytest.approx(bodies.TRUNK_KI[bodies.LESION], rel=0.04)
