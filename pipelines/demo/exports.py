"""Phantoms saved as a scanner and a contouring tool would export them."""

import json
from collections.abc import Sequence
from datetime import datetime, timedelta
from pathlib import Path

import nibabel
import numpy as np
from pydicom.uid import generate_uid

from tracermap.imaging.dicom.write import item, pet_series, save_slice
from tracermap.imaging.grid import Grid
from tracermap.imaging.nuclides import by_name
from tracermap.imaging.tables.write import write_table
from tracermap.pipelines.demo.phantoms import Phantom

_INJECTION = datetime(2025, 3, 3, 9, 30)


def save_dicom(
    folder: Path, phantom: Phantom, frames: Sequence[int], nuclide: str, mbq: float, *, corrected: bool
) -> None:
    """Classic PET files, corrected to injection. Unless the phantom is `corrected` already, that is done here."""
    folder.mkdir(parents=True)
    isotope = by_name(nuclide)
    assert isotope is not None
    half_life, grid = isotope.half_life, Grid(phantom.image.shape[2::-1], phantom.affine)
    study = item(
        PatientName="Phantom^Simulated",
        PatientID="PHANTOM-0",
        StudyDate=_INJECTION.strftime("%Y%m%d"),
        StudyTime="090000",
    )
    study.StudyInstanceUID, study.FrameOfReferenceUID = generate_uid(), generate_uid()
    dataset = pet_series(study, grid, 1, f"Simulated {nuclide}", "Bq/mL")
    drug = item(RadionuclideHalfLife=round(half_life, 1), RadionuclideTotalDose=mbq * 1e6)
    drug.RadiopharmaceuticalStartDateTime = _INJECTION.strftime("%Y%m%d%H%M%S")
    dataset.RadiopharmaceuticalInformationSequence = [drug]
    dataset.SeriesType, dataset.NumberOfTimeSlices = ["DYNAMIC" if len(frames) > 1 else "STATIC", "IMAGE"], len(frames)
    dataset.DecayCorrection, dataset.CorrectedImage = "ADMIN", ["DECY", "ATTN", "SCAT"]
    for count, frame in enumerate(frames):
        start, end = phantom.seconds[frame].tolist()
        dataset.AcquisitionDate, dataset.AcquisitionTime = (
            (_INJECTION + timedelta(seconds=start)).strftime("%Y%m%d %H%M%S").split()
        )
        dataset.ActualFrameDuration = round((end - start) * 1000)
        for z, values in enumerate(phantom.image[..., frame].T * (1 if corrected else 2 ** (start / half_life))):
            index = count * grid.shape[0] + z + 1
            save_slice(dataset, folder / f"{index:05d}.dcm", values, grid, z, index, float(np.abs(values).max()))


def save_volume(path: Path, phantom: Phantom) -> None:
    nibabel.save(nibabel.Nifti1Image(np.squeeze(phantom.image).astype(np.float32), phantom.affine), path)


def save_with_sidecar(path: Path, phantom: Phantom, tracer: str, nuclide: str, mbq: float) -> None:
    """A dynamic image as BIDS has it."""
    path.parent.mkdir(parents=True)
    save_volume(path, phantom)
    start, end = phantom.seconds.T
    sidecar = {"TracerName": tracer, "TracerRadionuclide": nuclide, "Units": "Bq/mL", "InjectionStart": 0}
    sidecar |= {"InjectedRadioactivity": mbq, "InjectedRadioactivityUnits": "MBq"}
    sidecar |= {"ImageDecayCorrected": True, "ImageDecayCorrectionTime": 0}
    frames = {"FrameTimesStart": start.tolist(), "FrameDuration": (end - start).tolist()}
    path.with_suffix(".json").write_text(json.dumps(sidecar | frames, indent=1), "utf-8")


def save_regions(path: Path, phantom: Phantom) -> None:
    """A label map, with its names beside it."""
    nibabel.save(nibabel.Nifti1Image(phantom.labels.astype(np.uint8), phantom.affine), path)
    write_table(
        path.with_name(path.name.replace(".nii.gz", ".tsv")), ["index", "name"], enumerate(phantom.names, start=1)
    )
