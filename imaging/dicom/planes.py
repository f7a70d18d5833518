"""Every kind of DICOM image as a list of planes: classic slices, enhanced multi-frame files, and NM volumes."""

import struct
from datetime import datetime
from typing import Any, NamedTuple

import numpy as np
from pydicom import Dataset

from tracermap.imaging.dicom.attributes import (
    as_items,
    as_number,
    as_text,
    first_item,
    in_zone,
    is_creator,
    items,
    merged,
    moment,
    number,
    numbers,
    private,
    private_number,
    raw,
    stamp,
    text,
    words,
)
from tracermap.imaging.dicom.header import TAGS, Header
from tracermap.imaging.errors import InputError
from tracermap.imaging.units import factor_to

_GE_PIXEL_SCALE = 0x0011103B
_PHILIPS, _PHILIPS_FACTORS = "Philips PET Private Group", ("PhilipsActivityFactor", "PhilipsSuvFactor")
_CONVERTED_SHARED = "UnassignedSharedConvertedAttributesSequence"
_CONVERTED_OWN = "UnassignedPerFrameConvertedAttributesSequence"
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
    decay_correction: str = ""
    philips_factors: tuple[float, ...] = (0.0, 0.0)
    """From counts to Bq/mL and to SUV. Zero is none."""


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
        acquired=in_zone(acquired or stamp(header.text("AcquisitionDateTime")), header.text("TimezoneOffsetFromUTC")),
        duration=_seconds(header.number("ActualFrameDuration")),
        reference_time=_seconds(header.number("FrameReferenceTime")),
        decay_factor=header.number("DecayFactor"),
        decay_correction=header.text("DecayCorrection"),
    )
    if plane.units == "CNTS":
        plane = plane._replace(philips_factors=_philips_factors_of_file(header))
    if count == 1 and plane.position and modality != "NM":
        plane = _mapped(plane, as_items(header.values.get("RealWorldValueMappingSequence")))
        if slope is None and modality == "PT" and not plane.mappings:
            raise InputError(header.label, "it has no RescaleSlope, so its values have no scale. Export it again.")
        return [plane]
    dataset = header.dataset()
    if "PerFrameFunctionalGroupsSequence" in dataset:
        return _enhanced(plane, dataset, count, series_day)
    return _nuclear_medicine(plane, dataset, count) if count > 1 or modality == "NM" else [plane]


def _enhanced(common: Plane, dataset: Dataset, count: int, series_day: str) -> list[Plane]:
    shared = first_item(dataset, "SharedFunctionalGroupsSequence")
    per_frame = items(dataset, "PerFrameFunctionalGroupsSequence")
    if len(per_frame) != count:
        raise InputError(common.header.label, "it does not describe each of its frames. Export it again.")
    return [_enhanced_plane(common, index, own, shared, series_day) for index, own in enumerate(per_frame)]


def _enhanced_plane(common: Plane, index: int, own: Dataset, shared: Dataset, series_day: str) -> Plane:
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
        decay_factor=as_number(raw(group("PETFrameCorrectionFactorsSequence"), "DecayFactor")),
        temporal_index=int(number(content, "TemporalPositionIndex")),
        decay_correction=common.decay_correction,
    )
    if _CONVERTED_SHARED in shared or _CONVERTED_OWN in own:
        plane = _converted(plane, [first_item(own, _CONVERTED_OWN), first_item(shared, _CONVERTED_SHARED)], series_day)
    plane = plane._replace(acquired=in_zone(plane.acquired, common.header.text("TimezoneOffsetFromUTC")))
    return _mapped(plane, items(own, "RealWorldValueMappingSequence") or items(shared, "RealWorldValueMappingSequence"))


def _converted(plane: Plane, holders: list[Dataset], series_day: str) -> Plane:
    """Legacy Converted Enhanced PET keeps the classic attributes that have no enhanced place: PS3.3 C.7.6.16.2.25."""

    def classic(keyword: str) -> Any:
        return next((raw(holder, keyword) for holder in holders if keyword in holder), plane.header.values.get(keyword))

    acquired = moment(as_text(classic("AcquisitionDate")) or series_day, as_text(classic("AcquisitionTime")))
    units = as_text(classic("Units"))
    factors = np.max([_philips_factors(holder) for holder in holders], axis=0).tolist() if units == "CNTS" else (0, 0)
    return plane._replace(
        units=units or plane.units,
        scale_origin="Units (0054,1001)" if units else plane.scale_origin,
        acquired=plane.acquired or acquired,
        duration=plane.duration or _seconds(as_number(classic("ActualFrameDuration"))),
        reference_time=_seconds(as_number(classic("FrameReferenceTime"))),
        decay_factor=as_number(classic("DecayFactor")) or plane.decay_factor,
        decay_correction=as_text(classic("DecayCorrection")),
        philips_factors=tuple(factors),
    )


def series_attributes(dataset: Dataset) -> Dataset:
    """A header in which the attributes of a Legacy Converted file are back where a classic file has them."""
    shared = first_item(first_item(dataset, "SharedFunctionalGroupsSequence"), _CONVERTED_SHARED)
    own = first_item(first_item(dataset, "PerFrameFunctionalGroupsSequence"), _CONVERTED_OWN) if shared else Dataset()
    return merged(dataset, shared, own) if shared else dataset


def _philips_factors_of_file(header: Header) -> tuple[float, ...]:
    creator, values = header.values.get("PhilipsCreator"), [header.values.get(keyword) for keyword in _PHILIPS_FACTORS]
    if is_creator(creator, _PHILIPS):
        return tuple(private_number(value) or 0.0 for value in values)
    return _philips_factors(header.dataset())


def _philips_factors(dataset: Dataset) -> tuple[float, ...]:
    tags = (TAGS[keyword] for keyword in _PHILIPS_FACTORS)
    return tuple(private_number(private(dataset, tag, _PHILIPS)) or 0.0 for tag in tags)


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
    if (chosen := _chosen_units(plane, units)) is None:
        return plane
    mappings = tuple(
        Mapping(
            *_mapped_range(item),
            number(item, "RealWorldValueSlope"),
            number(item, "RealWorldValueIntercept"),
            numbers(item, "RealWorldValueLUTData"),
        )
        for item, unit in zip(offered, units, strict=True)
        if unit == chosen
    )
    return plane._replace(units=chosen, scale_origin="RealWorldValueMappingSequence (0040,9096)", mappings=mappings)


def _chosen_units(plane: Plane, offered: list[str]) -> str | None:
    """Those of the mapping to use, or None where the slope gives better ones."""
    if concentration := next((unit for unit in offered if factor_to(unit, "Bq/mL")), None):
        return concentration
    is_spect = plane.header.text("Modality") == "NM"
    if factor_to(plane.units, "Bq/mL") and not (is_spect and any("count" in unit.lower() for unit in offered)):
        return None
    if max(plane.philips_factors) > 0:
        return None
    suv = next((unit for unit in offered if "suvbw" in unit.lower()), None)
    return suv or (None if plane.units in ("GML", "CM2ML", "CPS") and not is_spect else offered[0])


def _mapped_range(item: Dataset) -> tuple[float, float]:
    first = number(item, "RealWorldValueFirstValueMapped", -np.inf)
    last = number(item, "RealWorldValueLastValueMapped", np.inf)
    return first - 2**16 * (first > last), last  # without explicit types, a negative limit reads as unsigned


def _seconds(milliseconds: float | None) -> float | None:
    return None if milliseconds is None else milliseconds / 1000
