"""New DICOM objects in a source's study and frame of reference: what all share, classic PET images and RTDOSE."""

from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

import numpy as np
from pydicom import Dataset, FileMetaDataset, uid
from pydicom.valuerep import format_number_as_ds

from tracermap.imaging.dicom.attributes import items, text
from tracermap.imaging.grid import LPS, Array, Grid
from tracermap.version import __version__

_FROM_SOURCE = """
    PatientName PatientID PatientBirthDate PatientSex StudyInstanceUID StudyDate StudyTime StudyID AccessionNumber
    ReferringPhysicianName FrameOfReferenceUID PositionReferenceIndicator
"""
_PET_UNITS = {"mL/cm^3": "MLML", "mL/cm^3/min": "MLMINML", "Bq/mL": "BQML"}
_UCUM = {
    "mL/cm^3": "mL/cm3",
    "mL/cm^3/min": "mL/cm3/min",
    "1/min": "/min",
    "MBq*h/mL": "MBq.h/mL",
    "umol/100g/min": "umol/hg/min",
}


@dataclass(frozen=True)
class Volume:
    values: Array
    grid: Grid
    title: str
    units: str
    window: tuple[float, float]


def decimals(values: Any) -> list[str]:
    return [format_number_as_ds(float(f"{value:.9g}")) for value in np.ravel(values)]


def item(**attributes: Any) -> Dataset:
    dataset = Dataset()
    for keyword, value in attributes.items():
        setattr(dataset, keyword, value)
    return dataset


def new_series(source: Dataset, storage_class: str, modality: str, number: int, title: str) -> Dataset:
    now = datetime.now()
    dataset = item(
        SpecificCharacterSet="ISO_IR 192",
        **{keyword: str(source.get(keyword) or "") for keyword in _FROM_SOURCE.split()},
        SOPClassUID=storage_class,
        Modality=modality,
        SeriesInstanceUID=uid.generate_uid(),
        SeriesNumber=number,
        SeriesDescription=title[:64],
        SeriesDate=now.strftime("%Y%m%d"),
        SeriesTime=now.strftime("%H%M%S"),
        Manufacturer="tracermap",
        SoftwareVersions=__version__,
        SamplesPerPixel=1,
        PhotometricInterpretation="MONOCHROME2",
    )
    dataset.StudyID = dataset.StudyID or "0"
    dataset.file_meta = FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
    return dataset


def is_own_output(dataset: Dataset) -> bool:
    """A map or summary of ours. The demo's scans have the same maker, but state an injection."""
    is_ours = text(dataset, "Manufacturer") == "tracermap" and text(dataset, "Modality") not in (
        "CT",
        "RTSTRUCT",
        "SEG",
    )
    return is_ours and not items(dataset, "RadiopharmaceuticalInformationSequence")


def place(dataset: Dataset, grid: Grid, z: int) -> None:
    dataset.Rows, dataset.Columns = grid.shape[1:]
    dataset.PixelSpacing, dataset.SliceThickness = decimals(grid.spacing[1:]), decimals(grid.spacing[0])[0]
    dataset.ImageOrientationPatient = decimals((LPS[:3, :3] @ grid.direction).T[:2])
    dataset.ImagePositionPatient = decimals(LPS[:3, :3] @ grid.to_world(np.array([z, 0, 0])))


def pet_series(source: Dataset, grid: Grid, number: int, title: str, units: str) -> Dataset:
    """What the slices of a classic PET series share."""
    dataset = new_series(source, uid.PositronEmissionTomographyImageStorage, "PT", number, title)
    dataset.update(
        item(
            ImageType=["DERIVED", "PRIMARY"],
            SeriesType=["STATIC", "IMAGE"],
            Units=_PET_UNITS.get(units, "NONE"),
            CountsSource="EMISSION",
            DecayCorrection="NONE",
            NumberOfSlices=grid.shape[0],
            FrameReferenceTime=0,
            BitsAllocated=16,
            BitsStored=16,
            HighBit=15,
            PixelRepresentation=1,
            RescaleIntercept=0,
            **dict.fromkeys(
                (
                    "CorrectedImage",
                    "CollimatorType",
                    "AcquisitionDate",
                    "AcquisitionTime",
                    "ActualFrameDuration",
                    "Laterality",
                )
            ),
            **{
                f"{name}Sequence": []
                for name in (
                    "RadiopharmaceuticalInformation",
                    "PatientOrientationCode",
                    "PatientGantryRelationshipCode",
                )
            },
        )
    )
    return dataset


def save_slice(dataset: Dataset, path: Path, values: Array, grid: Grid, z: int, index: int, highest: float) -> None:
    """Store one slice as 16-bit integers that reach `highest`. They cannot hold NaN, which becomes 0."""
    place(dataset, grid, z)
    dataset.RescaleSlope = decimals((highest or 1) / 32700)[0]
    dataset.PixelData = np.rint(np.nan_to_num(values) / float(dataset.RescaleSlope)).astype("<i2").tobytes()
    dataset.SOPInstanceUID, dataset.InstanceNumber, dataset.ImageIndex = uid.generate_uid(), index, index
    for mapping in dataset.get("RealWorldValueMappingSequence", []):
        mapping.RealWorldValueSlope = float(dataset.RescaleSlope)
    dataset.save_as(path, enforce_file_format=True)


def write_classic(prefix: Path, volume: Volume, source: Dataset, number: int) -> None:
    dataset = pet_series(source, volume.grid, number, f"{volume.title} [{volume.units}]", volume.units)
    mapping = value_mapping(volume)
    mapping.add_new("RealWorldValueFirstValueMapped", "SS", -32768)
    mapping.add_new("RealWorldValueLastValueMapped", "SS", 32767)
    dataset.RealWorldValueMappingSequence = [mapping]
    dataset.WindowCenter, dataset.WindowWidth = decimals([np.mean(volume.window), max(np.ptp(volume.window), 1)])
    peaks = np.nanmax(np.abs(volume.values), axis=(1, 2), initial=0)
    # One slope suits more readers. Only outliers, which would cost the other slices their precision, call for more.
    peaks = np.maximum(peaks, min(peaks.max(), 5 * volume.window[1]))
    for z, values in enumerate(volume.values):
        path = prefix.with_name(f"{prefix.name}_{z + 1:04d}.dcm")
        save_slice(dataset, path, values, volume.grid, z, z + 1, float(peaks[z]))


def write_rtdose(path: Path, volume: Volume, source: Dataset, number: int, *, is_weighted: bool) -> None:
    dataset, grid = new_series(source, uid.RTDoseStorage, "RTDOSE", number, volume.title), volume.grid
    place(dataset, grid, 0)
    values = np.maximum(np.nan_to_num(volume.values), 0).astype(float)
    scale = decimals((values.max() or 1) / 65500)[0]  # 32-bit doses crash validators and some viewers
    dataset.update(
        item(
            SOPInstanceUID=uid.generate_uid(),
            InstanceNumber=1,
            OperatorsName="",
            NumberOfFrames=grid.shape[0],
            FrameIncrementPointer=0x3004000C,
            GridFrameOffsetVector=decimals(np.arange(grid.shape[0]) * grid.spacing[0]),
            BitsAllocated=16,
            BitsStored=16,
            HighBit=15,
            PixelRepresentation=0,
            DoseUnits="GY",
            DoseType="EFFECTIVE" if is_weighted else "PHYSICAL",
            DoseSummationType="PLAN",
            DoseGridScaling=scale,
            # The standard has no dose without a plan, so it refers to one that does not exist.
            ReferencedRTPlanSequence=[
                item(ReferencedSOPClassUID=uid.RTPlanStorage, ReferencedSOPInstanceUID=uid.generate_uid())
            ],
        )
    )
    dataset.add_new("PixelData", "OW", np.rint(values / float(scale)).astype("<u2").tobytes())
    dataset.save_as(path, enforce_file_format=True)


def value_mapping(volume: Volume) -> Dataset:
    """What the values mean. The caller adds the range of stored values that it applies to."""
    code, meaning = _UCUM.get(volume.units, volume.units), "ratio" if volume.units == "1" else volume.units
    unit = item(
        **{"CodeValue" if len(code) <= 16 else "LongCodeValue": code},
        CodingSchemeDesignator="UCUM",
        CodeMeaning=meaning,
    )
    return item(
        LUTLabel=volume.title[:16],
        LUTExplanation=volume.title[:64],
        MeasurementUnitsCodeSequence=[unit],
        RealWorldValueSlope=1.0,
        RealWorldValueIntercept=0.0,
    )
