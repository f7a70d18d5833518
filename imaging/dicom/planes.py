"""Every kind of DICOM image as a list of planes: classic slices, enhanced multi-frame files, and NM volumes."""

from dataclasses import dataclass, replace
from datetime import date, datetime, timedelta
from functools import lru_cache
from typing import Any

import numpy as np
from pydicom import Dataset
from pydicom.valuerep import DA, DT, TM

from tracermap.imaging.dicom.header import Header, private
from tracermap.imaging.errors import InputError
from tracermap.imaging.grid import Array
from tracermap.imaging.units import factor_to

_GE_PIXEL_SCALE = 0x0011103B
_MOST_PLANES = 200_000


@dataclass(frozen=True)
class Mapping:
    """One range of a real-world value mapping."""

    first: float
    last: float
    slope: float
    intercept: float
    table: Array | None


@dataclass(slots=True)
class Plane:
    header: Header
    index: int
    """Within its file."""
    position: Any
    orientation: Any
    spacing: Any
    slope: float = 1.0
    intercept: float = 0.0
    mappings: tuple[Mapping, ...] = ()
    units: str | None = None
    scale_origin: str = "Units (0054,1001)"
    acquired: datetime | None = None
    duration: float | None = None
    """Seconds, like `reference_time`."""
    reference_time: float | None = None
    decay_factor: float | None = None
    temporal_index: int = 0


def planes_of(header: Header, series_day: str | None) -> list[Plane]:
    if header.get("SamplesPerPixel", 1) != 1:
        raise InputError(header.label, "it is a colour picture, not a quantitative image. Export the original series.")
    count = int(header.get("NumberOfFrames", 1))
    needed = count * header.get("Rows", 0) * header.get("Columns", 0) * header.get("BitsAllocated", 0) // 8
    held = header.pixel_bytes if header.pixel_bytes is not None else 10_000 * header.path.stat().st_size
    if not header.has_pixels or not 0 < needed <= held or count > _MOST_PLANES:
        raise InputError(
            header.label, "it is cut off or damaged: its pixels do not fill its dimensions. Copy it again."
        )
    acquired = moment(header.get("AcquisitionDate", series_day), header.get("AcquisitionTime"))
    plane = Plane(
        header,
        0,
        header.get("ImagePositionPatient"),
        header.get("ImageOrientationPatient"),
        header.get("PixelSpacing"),
        float(header.get("RescaleSlope", 1)),
        float(header.get("RescaleIntercept", 0)),
        units=header.get("Units"),
        acquired=acquired or stamp(header.get("AcquisitionDateTime")),
        duration=_seconds(header.get("ActualFrameDuration")),
        reference_time=_seconds(header.get("FrameReferenceTime")),
        decay_factor=header.get("DecayFactor"),
    )
    if count == 1 and plane.position is not None and header.get("Modality") != "NM":
        if header.get("RescaleSlope") is None and header.get("Modality") == "PT":
            raise InputError(header.label, "it has no RescaleSlope, so its values have no scale. Export it again.")
        return [plane]
    dataset = header.dataset()
    if "PerFrameFunctionalGroupsSequence" in dataset:
        return _enhanced(plane, dataset, count)
    return _nuclear_medicine(plane, dataset, count) if count > 1 or header.get("Modality") == "NM" else [plane]


def _enhanced(common: Plane, dataset: Dataset, count: int) -> list[Plane]:
    shared = first_item(dataset, "SharedFunctionalGroupsSequence")
    if len(dataset.PerFrameFunctionalGroupsSequence) != count:
        raise InputError(common.header.label, "it does not describe each of its frames. Export it again.")
    planes = []
    for index, own in enumerate(dataset.PerFrameFunctionalGroupsSequence):

        def group(keyword: str, own: Dataset = own) -> Dataset:
            return first_item(own if keyword in own else shared, keyword)

        content, scale = group("FrameContentSequence"), group("PixelValueTransformationSequence")
        plane = Plane(
            common.header,
            index,
            group("PlanePositionSequence").get("ImagePositionPatient"),
            group("PlaneOrientationSequence").get("ImageOrientationPatient"),
            group("PixelMeasuresSequence").get("PixelSpacing"),
            float(scale.get("RescaleSlope", common.slope)),
            float(scale.get("RescaleIntercept", common.intercept)),
            units=common.units or scale.get("RescaleType"),
            scale_origin="RescaleType (0028,1054)",
            acquired=stamp(content.get("FrameAcquisitionDateTime")),
            duration=_seconds(content.get("FrameAcquisitionDuration")),
            temporal_index=int(content.get("TemporalPositionIndex") or 0),
        )
        _use_mapping(plane, own.get("RealWorldValueMappingSequence") or shared.get("RealWorldValueMappingSequence"))
        planes.append(plane)
    return planes


def _nuclear_medicine(common: Plane, dataset: Dataset, count: int) -> list[Plane]:
    label, detector = common.header.label, first_item(dataset, "DetectorInformationSequence")
    if not is_volume(dataset):
        raise InputError(
            label, "it is planar, gated or projection data, not a RECON TOMO volume. Export the reconstruction."
        )
    position = detector.get("ImagePositionPatient") or common.position
    common.orientation = detector.get("ImageOrientationPatient") or common.orientation
    step = dataset.get("SpacingBetweenSlices")
    if not (position and common.orientation and step):
        raise InputError(label, "its position, orientation or slice spacing is empty. Export it with its geometry.")
    if common.duration is None:
        rotations = dataset.get("RotationInformationSequence") or []
        views = [
            (_seconds(r.get("ActualFrameDuration")) or 0) * (r.get("NumberOfFramesInRotation") or 0) for r in rotations
        ]
        common.duration = sum(views) or None
    if "RescaleSlope" not in dataset and (scale := private(dataset, _GE_PIXEL_SCALE, "GEMS_GENIE_1")):
        common.slope = float(np.frombuffer(scale, "<f8")[0] if isinstance(scale, bytes) else scale)
    _use_mapping(common, dataset.get("RealWorldValueMappingSequence"))
    normal = np.cross(np.array(common.orientation[:3], float), np.array(common.orientation[3:], float))
    return [
        replace(common, index=n, position=np.array(position, float) + n * float(step) * normal) for n in range(count)
    ]


def is_volume(dataset: Dataset) -> bool:
    return dataset.get("Modality") != "NM" or "RECON TOMO" in list(dataset.get("ImageType") or [])


def _use_mapping(plane: Plane, items: Any) -> None:
    """A mapping acts on stored values, so it replaces the slope. Of several, the activity concentration is wanted."""
    if not items:
        return
    codes = [first_item(item, "MeasurementUnitsCodeSequence") for item in items]
    units = [str(code.get("CodeValue") or code.get("LongCodeValue") or code.get("CodeMeaning") or "") for code in codes]
    wanted = next((unit for unit in units if factor_to(unit, "Bq/mL")), None)
    if wanted is None and factor_to(plane.units, "Bq/mL") and not any("count" in unit.lower() for unit in units):
        return
    plane.units, plane.scale_origin = wanted or units[0], "RealWorldValueMappingSequence (0040,9096)"
    plane.mappings = tuple(
        Mapping(
            float(item.get("RealWorldValueFirstValueMapped", -np.inf)),
            float(item.get("RealWorldValueLastValueMapped", np.inf)),
            float(item.get("RealWorldValueSlope") or 0),
            float(item.get("RealWorldValueIntercept") or 0),
            np.atleast_1d(np.array(item.RealWorldValueLUTData, float)) if "RealWorldValueLUTData" in item else None,
        )
        for item, unit in zip(items, units, strict=True)
        if unit == plane.units
    )


def first_item(dataset: Dataset, keyword: str) -> Dataset:
    items = dataset.get(keyword)
    return items[0] if items else Dataset()


def _seconds(milliseconds: Any) -> float | None:
    return None if milliseconds in (None, "") else float(milliseconds) / 1000


@lru_cache(maxsize=4096)
def moment(day: str | None, time: str | None) -> datetime | None:
    """A DICOM date and time. Without the date, it falls in year 1."""
    if not time or not time.strip():
        return None
    return datetime.combine((day and DA(day)) or date(1, 7, 1), TM(time.replace(":", "").strip()))


def stamp(value: Any, zone: str | None = None) -> datetime | None:
    """A DICOM date-time on the scanner's clock, whose offset from UTC is `zone`. One without a time of day is none."""
    text = (value.decode("ascii", "replace") if isinstance(value, bytes) else str(value or "")).strip("\0 ")
    if len(text) < 12:
        return None
    stated = DT(text)
    shift = timedelta()
    if zone and stated.tzinfo:
        shift = (DT(f"20000101{zone}").utcoffset() or shift) - (stated.utcoffset() or shift)
    return datetime.combine(stated.date(), stated.time()) + shift
