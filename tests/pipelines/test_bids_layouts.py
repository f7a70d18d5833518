"""PETPrep's ways of naming its files, and whether what we write is valid BIDS."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import nibabel
import numpy as np
import pytest

import tracermap
from test_images import exports
from tests import studies
from tracermap.pipelines.demo import phantoms

SECONDS = studies.frame_seconds(60)
CURVES = phantoms.frame_curves(np.array([[0.3, 0.15, 0, 1], [0.3, 0.06, 0, 1]]), SECONDS)
LABELS = np.pad(np.repeat([1, 2], 3)[:, None, None] * np.ones((6, 5, 4), "u1"), 1).astype("u1")
VOXELS = np.vstack([0 * CURVES[:, 0], CURVES.T])[LABELS].astype("f4")
SPLIT = len(SECONDS) - 4
LATE = float(SECONDS[SPLIT, 0])


class Study:
    def __init__(self, root):
        self.root = root
        self.put("raw/pet/sub-1_recording-manual_blood.tsv", phantoms.blood_table())

    def put(self, name, content, **sidecar):
        folder, _, rest = name.partition("/")
        path = self.root / folder / "sub-1" / rest
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, dict):
            studies.save_columns(path, content)
        elif content is not None:
            nibabel.Nifti1Image(content, np.diag([3.0, 3, 3, 1])).to_filename(path)
        if sidecar:
            path.with_suffix(".json").write_text(json.dumps(sidecar))
        return path

    def raw(self, entities=""):
        self.put(f"raw/pet/sub-1{entities}_pet.nii", VOXELS, **studies.sidecar(SECONDS))

    def raw_runs(self):
        second = studies.sidecar(SECONDS[SPLIT:] - LATE) | {"InjectionStart": -LATE}
        self.put("raw/pet/sub-1_run-2_pet.nii", VOXELS[..., :SPLIT], **studies.sidecar(SECONDS[:SPLIT]))
        self.put("raw/pet/sub-1_run-10_pet.nii", VOXELS[..., SPLIT:] * np.float32(2 ** (-LATE / 1221.8)), **second)

    def preprocessed(self, starts=SECONDS[:, 0]):
        times = {"FrameTimesStart": starts.tolist(), "FrameDuration": np.diff(SECONDS)[:, 0].tolist()}
        self.put("prep/pet/sub-1_space-T1w_desc-preproc_pet.nii", VOXELS, **times)

    def curves(self, entities, **columns):
        times = {"frame_start": SECONDS[:, 0], "frame_end": SECONDS[:, 1]}
        self.put(f"prep/pet/sub-1_{entities}_tacs.tsv", times | columns)

    def run(self, method="ma1", **options):
        folders = self.root / "raw", self.root / "out"
        return tracermap.bids(*folders, derivatives=self.root / "prep", method=method, **{"no_report": True} | options)

    def values(self, column):
        (path,) = (self.root / "out").rglob("*_kinpar.tsv")
        return studies.column(studies.read_rows(path), column)


@pytest.fixture
def study(tmp_path):
    return Study(tmp_path)


@pytest.mark.parametrize("as_image", [True, False])
@pytest.mark.parametrize("blood_in", ["", "_run-2"])
def test_combined_runs_are_one_scan_on_the_first_runs_clock(study, as_image, blood_in):
    study.raw_runs()
    (blood,) = study.root.rglob("*_blood.tsv")
    blood.rename(blood.with_name(blood.name.replace("sub-1", f"sub-1{blood_in}")))
    if as_image:
        study.preprocessed()
        study.put("prep/anat/sub-1_seg-gtm_dseg.nii", LABELS)
    else:
        study.curves("seg-gtm_desc-preproc", low=CURVES[:, 0], high=CURVES[:, 1])
    assert [outcome.name for outcome in study.run().outcomes] == ["sub-1"]
    assert study.values("VT") == pytest.approx([2, 5], rel=0.02)


def test_combined_runs_whose_times_or_blood_are_on_other_clocks_are_refused(study):
    study.raw_runs()
    study.preprocessed(SECONDS[:, 0] + 300 * (SECONDS[:, 0] >= LATE))
    assert "not those of its 2 raw runs" in study.run().warnings[0]
    study.preprocessed()
    study.put("raw/pet/sub-1_run-10_recording-manual_blood.tsv", {"time": [0, 600], "plasma_radioactivity": [3, 2]})
    assert "a later run's TimeZero" in study.run().warnings[0]


def test_a_derivative_that_fits_two_tracers_is_used_for_neither(study):
    study.raw("_trc-a")
    study.raw("_trc-b")
    study.preprocessed()
    cohort = study.run()
    assert cohort.failed == ["sub-1"] and not list(study.root.glob("out/**/*space-T1w*"))


@pytest.mark.parametrize(
    "name", ["anat/sub-1_acq-mprage_run-2", "anat/sub-1_rec-norm_ce-gad", "ses-mri/anat/sub-1_ses-mri_acq-fast"]
)
def test_masks_that_are_named_after_the_t1w(study, name):
    study.raw()
    study.preprocessed()
    study.put(f"prep/{name}_seg-gtm_dseg.nii", LABELS)
    study.put(f"prep/{name}_label-cerebellum_desc-ref_mask.nii", (LABELS == 1).astype("u1"))
    study.run("srtm", reference="cerebellum")
    assert study.values("DVR") == pytest.approx([1, 2.5], rel=0.02)


@pytest.mark.parametrize(
    "entities", ["label-cerebellum_desc-preproc", "seg-gtm_ref-cerebellum", "seg-gtm_label-cerebellum_desc-reference"]
)
def test_a_reference_curve_in_its_own_table(study, entities):
    study.raw()
    study.curves("seg-gtm_desc-preproc", putamen=CURVES[:, 1])
    study.curves(entities, cerebellum=CURVES[:, 0])
    study.curves(f"pvc-gtm_{entities}", cerebellum=2 * CURVES[:, 0])
    study.run("srtm", reference="cerebellum")
    assert study.values("DVR") == pytest.approx([2.5], rel=0.02)


def test_processed_blood_counts_from_time_zero_and_reads_back(study):
    sidecar = studies.sidecar(SECONDS + 40) | {"InjectionStart": 40, "ImageDecayCorrectionTime": 40}
    image = study.put("raw/pet/sub-1_pet.nii", VOXELS, **sidecar)
    blood = phantoms.blood_table()
    decay = {"ImageDecayCorrected": True, "ImageDecayCorrectionTime": 40}
    study.put("raw/pet/sub-1_recording-manual_blood.tsv", blood | {"time [s]": blood["time [s]"] + 40}, **decay)
    regions = study.put("prep/pet/sub-1_seg-a_dseg.nii", LABELS)
    study.run()
    (path,) = study.root.glob("out/**/*_bloodproc.tsv")
    rows, described = studies.read_rows(path), json.loads(path.with_suffix(".json").read_text())
    assert {name: described[name]["Units"] for name in rows[0]} == {
        "time": "s",
        "metabolite_parent_fraction": "unitless",
    } | dict.fromkeys(("whole_blood_radioactivity", "plasma_radioactivity", "AIF"), "Bq/mL")
    plasma = np.interp(
        blood["time [s]"][20:-4] + 40, *(studies.column(rows, n) for n in ("time", "plasma_radioactivity"))
    )
    assert plasma == pytest.approx(1000 * blood["plasma_radioactivity [kBq/mL]"][20:-4], rel=0.03)
    again = tracermap.pet(image, blood=path, regions=regions, method="ma1", no_report=True)
    assert [row["dv"] for row in again.table] == pytest.approx([2, 5], rel=0.02)


def errors_in(dataset):
    validator = shutil.which("bids-validator-deno") or shutil.which(
        "bids-validator-deno", path=Path(sys.executable).parent
    )
    if not validator:
        pytest.skip("bids-validator-deno is not installed")
    done = subprocess.run([validator, dataset, "--format", "json"], capture_output=True, timeout=120)
    found = json.loads(done.stdout)["issues"]["issues"]
    return {(each["code"], each.get("subCode")) for each in found if each["severity"] == "error"}


def test_the_validator_passes_participants_and_group(study):
    study.raw()
    study.preprocessed()
    study.put("prep/anat/sub-1_seg-gtm_dseg.nii", LABELS)
    study.run(no_report=False)
    assert not errors_in(study.root / "out")
    study.run(t_star="20min")
    tracermap.bids(study.root / "raw", study.root / "out", "group")
    assert (study.root / "out/superseded").is_dir() and not errors_in(study.root / "out")
    (study.root / "out/sub-1/pet/sub-1_stray.tsv").write_text("a\n")
    assert errors_in(study.root / "out") == {("NOT_INCLUDED", None)}


def described(decay="START", tracer="Fluorodeoxyglucose"):
    files = exports.classic(
        decay=decay,
        ManufacturerModelName="Biograph",
        ReconstructionMethod="PSF+TOF 3i21s",
        ConvolutionKernel="XYZ Gauss2.50",
        AttenuationCorrectionMethod="measured",
    )
    for dataset in files:
        dataset.RadiopharmaceuticalInformationSequence[0].RadiopharmaceuticalCodeSequence = [
            exports.item(CodeMeaning=tracer)
        ]
    return files


@pytest.mark.parametrize("decay", ["START", "NONE"])
def test_convert_leaves_only_what_no_header_holds_to_be_added(decay, tmp_path):
    image = tmp_path / "raw/sub-1/pet/sub-1_pet.nii.gz"
    sidecar = tracermap.convert(exports.save(described(decay), tmp_path / "dicom"), image).sidecar
    assert (sidecar["TracerName"], sidecar["ReconFilterSize"]) == ("Fluorodeoxyglucose", 2.5)
    assert dict(zip(sidecar["ReconMethodParameterLabels"], sidecar["ReconMethodParameterValues"], strict=True)) == {
        "iterations": 3,
        "subsets": 21,
    }
    assert tracermap.convert(image, tmp_path / "again.nii").sidecar.keys() >= sidecar.keys()
    (tmp_path / "raw/dataset_description.json").write_text('{"Name": "a", "BIDSVersion": "1.10.0"}')
    assert errors_in(tmp_path / "raw") == {("SIDECAR_KEY_REQUIRED", "ModeOfAdministration")}


def test_typed_text_that_names_the_patient_is_left_out(tmp_path):
    export = exports.save(described(tracer="FDG for QUIXOTE"), tmp_path / "dicom")
    assert "TracerName" not in tracermap.convert(export, tmp_path / "a.nii").sidecar
