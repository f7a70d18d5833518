import shutil
import subprocess

import nibabel
import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
from scipy.spatial.transform import Rotation

import tracermap
from test_images import exports as scanners

OBLIQUE = nibabel.affines.from_matvec(
    Rotation.from_euler("xyz", [12, -20, 31], degrees=True).as_matrix() * [3, -4, 5], [20, -35, 70]
)


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    """Results of all three jobs, from exports whose folders are named after the patient."""
    root = tmp_path_factory.mktemp("dicom")
    home = root / f"{scanners.NAME.replace('^', '_')}_{scanners.IDENTIFIER}"
    pet = scanners.save(scanners.classic(affine=OBLIQUE, SeriesDescription=scanners.NAME), home / "pet")
    labels = np.ones(scanners.SHAPE, "u1").T
    nibabel.save(nibabel.Nifti1Image(labels, OBLIQUE), home / "labels.nii")
    (home / "labels.tsv").write_text(f"index\tname\n1\tLiver of {scanners.IDENTIFIER}\n")
    tracermap.pet(pet, root / "out/pet", method="suvr", regions=home / "labels.nii", reference="1", dicom_out=True)
    scans = [
        scanners.changed(
            scanners.classic(scanners.VALUES[:1] / n, affine=OBLIQUE, start=[n * 86400], decay="ADMIN", series=n),
            RadionuclideHalfLife=574300,
        )
        for n in (1, 4)
    ]
    scans = [scanners.save(files, home / f"scan{n}") for n, files in enumerate(scans)]
    tracermap.tia(scans, root / "out/tia", method="mono", register="off", dicom_out=True)
    tracermap.dose(root / "out/tia", root / "out/dose", like=scans[0], dicom_out=True)
    return root / "out"


def assert_matches(values, to_lps, nifti):
    """`values` are (z, y, x), and `to_lps` takes (x, y, z) indices to DICOM's coordinates."""
    image = nibabel.load(nifti)
    indices = np.indices(values.shape[::-1]).reshape(3, -1).T
    there = nibabel.affines.apply_affine(np.linalg.inv(image.affine) @ scanners.TO_LPS @ to_lps, indices)
    assert there == pytest.approx(there.round(), abs=2e-3)
    assert values.T.ravel() == pytest.approx(image.get_fdata()[tuple(there.round().astype(int).T)], rel=1e-3)


def from_itk(image):
    affine = nibabel.affines.from_matvec(
        np.reshape(image.GetDirection(), (3, 3)) * image.GetSpacing(), image.GetOrigin()
    )
    return sitk.GetArrayFromImage(image), affine


@pytest.mark.parametrize(("job", "name"), [("pet", "suvr"), ("tia", "tiac"), ("dose", "dose")])
def test_the_series_and_the_parametric_map_match_the_nifti(out, job, name):
    files = sorted(map(str, (out / job / "dicom").glob(f"{name}_0*.dcm")))
    assert_matches(*from_itk(sitk.ReadImage(files, sitk.sitkFloat32)), out / job / f"{name}.nii.gz")
    volume = pytest.importorskip("highdicom").imread(out / job / f"dicom/{name}_parametric_map.dcm").get_volume()
    assert_matches(volume.array, volume.affine[:, [2, 1, 0, 3]], out / job / f"{name}.nii.gz")


def test_rtdose_matches_the_nifti(out):
    stored, to_lps = from_itk(sitk.ReadImage(out / "dose/dicom/rtdose.dcm"))
    scale = float(pydicom.dcmread(out / "dose/dicom/rtdose.dcm").DoseGridScaling)
    assert_matches(stored * scale, to_lps, out / "dose/dose.nii.gz")


def test_new_objects_join_the_sources_study(out):
    source, files = scanners.classic()[0], [pydicom.dcmread(path) for path in out.rglob("*.dcm")]
    assert {(f.StudyInstanceUID, f.FrameOfReferenceUID, f.PatientID) for f in files} == {
        (source.StudyInstanceUID, source.FrameOfReferenceUID, source.PatientID)
    }
    assert len({f.SOPInstanceUID for f in files}) == len(files) and source.SeriesInstanceUID not in {
        f.SeriesInstanceUID for f in files
    }


@pytest.mark.skipif(not shutil.which("dciodvfy"), reason="dicom3tools is not installed")
def test_dciodvfy_finds_no_error(out):
    for path in out.rglob("*.dcm"):
        findings = subprocess.run(["dciodvfy", path], capture_output=True, text=True, check=False)
        assert findings.stderr and "Error" not in findings.stderr and findings.returncode == 0, (
            path.name,
            findings.stderr,
        )


def test_the_patient_is_named_nowhere_else(out):
    for path in (path for path in out.rglob("*.*") if path.suffix != ".dcm"):
        content = str(nibabel.load(path).header) if path.suffix == ".gz" else path.read_text("utf-8")
        assert not any(secret in content.lower() for secret in ("quixote", "alonso", "mrn-73519", "19470929")), (
            path.name
        )
