"""Every kind of DICOM image as a list of planes: classic slices, enhanced multi-frame files, and NM volumes."""

import struct
from datetime import datetime
from typing import NamedTuple

import numpy as np
from pydicom import Dataset

from tracermap.imaging.dicom.attributes import (
    as_number,
    first_item,
    items,
    moment,
    number,
    numbers,
    private,
    raw,
    stamp,
    text,
    words,
)
from tracermap.imaging.dicom.header import Header
from tracermap.imaging.errors import InputError
from tracermap.imaging.units import factor_to

_GE_PIXEL_SCALE = 0x0011103B
_MOST_PLANES = 200_000
_BEST_COMPRESSION = 10_000


class Mapping(NamedTuple):
    """One range of a real-world value mapping."""

    first: float
    last: float
    slope: float
    intercept: float
    table: tuple[float, ...]


class Plane(NamedTuple):
    header: Header
    number: int
    """Within its file, from 0."""
    position: tuple[float, ...]
    orientation: tuple[float, ...]
    spacing: tuple[float, ...]
    slope: float = 1.0
    intercept: float = 0.0
    mappings: tuple[Mapping, ...] = ()
    units: str = ""
    scale_origin: str = "Units (0054,1001)"
    acquired: datetime | None = None
    duration: float | None = None
    """Seconds, like `reference_time`."""
    reference_time: float | None = None
    decay_factor: float | None = None
    temporal_index: int = 0


def planes_of(header: Header, series_day: str) -> list[Plane]:
    if header.integer("SamplesPerPixel", 1) != 1:
        raise InputError(header.label, "it is a colour picture, not a quantitative image. Export the original series.")
    count, (rows, columns) = header.integer("NumberOfFrames", 1), header.plane_shape
    needed = count * rows * columns * header.integer("BitsAllocated") // 8
    held = header.pixel_bytes if header.pixel_bytes is not None else _BEST_COMPRESSION * header.path.stat().st_size
    if not 0 < needed <= held or not 0 < count <= _MOST_PLANES:
        raise InputError(
            header.label, "it is cut off or damaged: its pixels do not fill its dimensions. Copy it again."
        )
    acquired = moment(header.text("AcquisitionDate") or series_day, header.text("AcquisitionTime"))
    slope, modality = header.number("RescaleSlope"), header.text("Modality")
    plane = Plane(
        header,
        0,
        header.numbers("ImagePositionPatient"),
        header.numbers("ImageOrientationPatient"),
        header.numbers("PixelSpacing"),
        1.0 if slope is None else slope,
        header.number("RescaleIntercept") or 0.0,
        units=header.text("Units"),
        acquired=acquired or stamp(header.text("AcquisitionDateTime")),
        duration=_seconds(header.number("ActualFrameDuration")),
        reference_time=_seconds(header.number("FrameReferenceTime")),
        decay_factor=header.number("DecayFactor"),
    )
    if count == 1 and plane.position and modality != "NM":
        if slope is None and modality == "PT":
            raise InputError(header.label, "it has no RescaleSlope, so its values have no scale. Export it again.")
        return [plane]
    dataset = header.dataset()
    if "PerFrameFunctionalGroupsSequence" in dataset:
        return _enhanced(plane, dataset, count)
    return _nuclear_medicine(plane, dataset, count) if count > 1 or modality == "NM" else [plane]


def _enhanced(common: Plane, dataset: Dataset, count: int) -> list[Plane]:
    shared = first_item(dataset, "SharedFunctionalGroupsSequence")
    per_frame = items(dataset, "PerFrameFunctionalGroupsSequence")
    if len(per_frame) != count:
        raise InputError(common.header.label, "it does not describe each of its frames. Export it again.")
    return [_enhanced_plane(common, index, own, shared) for index, own in enumerate(per_frame)]


def _enhanced_plane(common: Plane, index: int, own: Dataset, shared: Dataset) -> Plane:
    def group(keyword: str) -> Dataset:
        return first_item(own if keyword in own else shared, keyword)

    content, scale = group("FrameContentSequence"), group("PixelValueTransformationSequence")
    plane = Plane(
        common.header,
        index,
        numbers(group("PlanePositionSequence"), "ImagePositionPatient"),
        numbers(group("PlaneOrientationSequence"), "ImageOrientationPatient"),
        numbers(group("PixelMeasuresSequence"), "PixelSpacing"),
        number(scale, "RescaleSlope", common.slope),
        number(scale, "RescaleIntercept", common.intercept),
        units=common.units or text(scale, "RescaleType"),
        scale_origin="RescaleType (0028,1054)",
        acquired=stamp(raw(content, "FrameAcquisitionDateTime")),
        duration=_seconds(as_number(raw(content, "FrameAcquisitionDuration"))),
        temporal_index=int(number(content, "TemporalPositionIndex")),
    )
    return _mapped(plane, items(own, "RealWorldValueMappingSequence") or items(shared, "RealWorldValueMappingSequence"))


def _nuclear_medicine(common: Plane, dataset: Dataset, count: int) -> list[Plane]:
    label, detector = common.header.label, first_item(dataset, "DetectorInformationSequence")
    if not is_volume(dataset):
        raise InputError(
            label, "it is planar, gated or projection data, not a RECON TOMO volume. Export the reconstruction."
        )
    position = numbers(detector, "ImagePositionPatient") or common.position
    orientation = numbers(detector, "ImageOrientationPatient") or common.orientation
    step = number(dataset, "SpacingBetweenSlices")
    if len(position) != 3 or len(orientation) != 6 or not step:
        raise InputError(label, "its position, orientation or slice spacing is empty. Export it with its geometry.")
    plane = common._replace(
        orientation=orientation,
        duration=_rotation_seconds(dataset) if common.duration is None else common.duration,
        slope=common.slope if "RescaleSlope" in dataset else _ge_pixel_scale(dataset) or common.slope,
    )
    plane, normal = (
        _mapped(plane, items(dataset, "RealWorldValueMappingSequence")),
        np.cross(*np.reshape(orientation, (2, 3))),
    )
    return [plane._replace(number=n, position=tuple((position + n * step * normal).tolist())) for n in range(count)]


def _rotation_seconds(dataset: Dataset) -> float | None:
    rotations = items(dataset, "RotationInformationSequence")
    return (
        sum(number(r, "ActualFrameDuration") / 1000 * number(r, "NumberOfFramesInRotation") for r in rotations) or None
    )


def _ge_pixel_scale(dataset: Dataset) -> float | None:
    scale = private(dataset, _GE_PIXEL_SCALE, "GEMS_GENIE_1")
    return as_number(struct.unpack("<d", scale)[0] if isinstance(scale, bytes) and len(scale) == 8 else scale)


def is_volume(dataset: Dataset) -> bool:
    return text(dataset, "Modality") != "NM" or "RECON TOMO" in words(dataset, "ImageType")


def _mapped(plane: Plane, offered: list[Dataset]) -> Plane:
    """A mapping acts on stored values, so it replaces the slope. Of several, the activity concentration is wanted."""
    if not offered:
        return plane
    codes = [first_item(item, "MeasurementUnitsCodeSequence") for item in offered]
    units = [text(code, "CodeValue") or text(code, "LongCodeValue") or text(code, "CodeMeaning") for code in codes]
    wanted = next((unit for unit in units if factor_to(unit, "Bq/mL")), None)
    if wanted is None and factor_to(plane.units, "Bq/mL") and not any("count" in unit.lower() for unit in units):
        return plane
    chosen = wanted or units[0]
    mappings = tuple(
        Mapping(
            number(item, "RealWorldValueFirstValueMapped", -np.inf),
            number(item, "RealWorldValueLastValueMapped", np.inf),
            number(item, "RealWorldValueSlope"),
            number(item, "RealWorldValueIntercept"),
            numbers(item, "RealWorldValueLUTData"),
        )
        for item, unit in zip(offered, units, strict=True)
        if unit == chosen
    )
    return plane._replace(units=chosen, scale_origin="RealWorldValueMappingSequence (0040,9096)", mappings=mappings)


def _seconds(milliseconds: float | None) -> float | None:
    return None if milliseconds is None else milliseconds / 1000
