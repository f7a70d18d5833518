"""Quick access to the few attributes that are needed from each of thousands of files.

This uses pydicom's partial read and raw elements, which are below its everyday interface. The tests in
`tests/imaging/test_libraries.py` check that they still give what `dcmread` does.
"""

import zlib
from dataclasses import dataclass
from functools import lru_cache
from io import BytesIO
from pathlib import Path
from typing import Any

import pydicom
from pydicom.datadict import tag_for_keyword
from pydicom.dataelem import RawDataElement, convert_raw_data_element
from pydicom.filereader import read_partial
from pydicom.tag import BaseTag

from tracermap.imaging.dicom.attributes import PYDICOM_FAULTS, as_number, as_numbers, as_text
from tracermap.imaging.errors import InputError, reading
from tracermap.imaging.sniff import is_dicom

_KEYWORDS = """
    SOPClassUID SOPInstanceUID SeriesInstanceUID SeriesNumber Modality AcquisitionDate AcquisitionTime
    AcquisitionDateTime FrameReferenceTime ActualFrameDuration DecayFactor DecayCorrection Units ImagePositionPatient
    ImageOrientationPatient PixelSpacing Rows Columns NumberOfFrames BitsAllocated BitsStored PixelRepresentation
    SamplesPerPixel RescaleSlope RescaleIntercept PixelData TimezoneOffsetFromUTC RealWorldValueMappingSequence
"""
_PHILIPS = {"PhilipsCreator": 0x70530010, "PhilipsSuvFactor": 0x70531000, "PhilipsActivityFactor": 0x70531009}
"""Where these usually are. They count only if the first block of their group is Philips'."""
TAGS = {keyword: int(tag_for_keyword(keyword) or 0) for keyword in _KEYWORDS.split()} | _PHILIPS
_KEYWORD_OF = {tag: keyword for keyword, tag in TAGS.items()}
_WANTED: list[BaseTag | int] = [BaseTag(tag) for tag in TAGS.values()]
_WHOLE_FILE = 2**20
_LARGEST_INFLATED = 2**29
_RAW = (pydicom.uid.ImplicitVRLittleEndian, pydicom.uid.ExplicitVRLittleEndian)


@dataclass(frozen=True, slots=True)
class Header:
    path: Path
    label: Path
    """How the user knows the file, also when it came out of a zip."""
    values: dict[str, Any]
    kind: str
    """The name of its storage class."""
    pixel_offset: int | None
    """Where plain little-endian pixels start. None for any other encoding."""
    pixel_bytes: int | None
    """How many bytes of pixels the file really holds. None where they are compressed."""

    def text(self, keyword: str) -> str:
        return as_text(self.values.get(keyword))

    def number(self, keyword: str) -> float | None:
        return as_number(self.values.get(keyword))

    def numbers(self, keyword: str) -> tuple[float, ...]:
        return as_numbers(self.values.get(keyword))

    def integer(self, keyword: str, default: int = 0) -> int:
        value = self.values.get(keyword)
        if type(value) is int:
            return value
        found = as_number(value)
        return default if found is None else int(found)

    @property
    def plane_shape(self) -> tuple[int, int]:
        return self.integer("Rows"), self.integer("Columns")

    def dataset(self) -> pydicom.Dataset:
        """The whole header."""
        with reading(self.label, "DICOM", *PYDICOM_FAULTS):
            return pydicom.dcmread(self.path, stop_before_pixels=True, force=True)


def read_header(path: Path, label: Path) -> Header | None:
    """None for a file that is not DICOM."""
    with reading(label, "DICOM", zlib.error), path.open("rb") as file:
        start = file.read(_WHOLE_FILE)
        if not is_dicom(start):
            return None
        size = file.seek(0, 2)
        file.seek(0)
        if pydicom.uid.DeflatedExplicitVRLittleEndian.encode() in start[:1024]:
            _check_inflation(file.read(), label)
            file.seek(0)
        with reading(label, "DICOM", *PYDICOM_FAULTS):
            dataset = read_partial(BytesIO(start) if size == len(start) else file, None, 256, True, _WANTED)
            elements = {int(tag): element for tag, element in dataset.items()}
            pixels = elements.pop(TAGS["PixelData"], None)
            converted = {tag: _value(element) for tag, element in elements.items()}
            syntax = dataset.file_meta.get("TransferSyntaxUID")
            storage_class = converted.get(TAGS["SOPClassUID"]) or dataset.file_meta.get("MediaStorageSOPClassUID")
    values = {_KEYWORD_OF[tag]: value for tag, value in converted.items() if tag in _KEYWORD_OF}
    offset, length = None, 0 if pixels is None else None
    if isinstance(pixels, RawDataElement) and (syntax is None or syntax in _RAW):
        offset, length = pixels.value_tell, min(pixels.length, size - pixels.value_tell)
    return Header(path, label, values, _class_name(as_text(storage_class)), offset, length)


@lru_cache(maxsize=64)
def _class_name(uid: str) -> str:
    return pydicom.uid.UID(uid, pydicom.config.IGNORE).name


def _value(element: Any) -> Any:
    if not isinstance(element, RawDataElement):
        return element.value
    return _converted(int(element.tag), element.VR, element.value, element.is_implicit_VR, element.is_little_endian)


@lru_cache(maxsize=8192)
def _converted(tag: int, vr: str | None, value: bytes | None, implicit: bool, little: bool) -> Any:
    """Most values repeat from file to file, and converting them is most of pydicom's time."""
    if not value:
        return None
    if tag in _PHILIPS.values():
        return value  # the block may be another creator's, with values of any type
    result = convert_raw_data_element(RawDataElement(BaseTag(tag), vr, len(value), value, 0, implicit, little)).value
    return tuple(result) if isinstance(result, pydicom.multival.MultiValue) else result


def _check_inflation(data: bytes, label: Path) -> None:
    """pydicom inflates a deflated file whole, however large it turns out."""
    inflater, total = zlib.decompressobj(-zlib.MAX_WBITS), 0
    rest = data[144 + int.from_bytes(data[140:144], "little") :]
    while rest and not inflater.eof:
        total += len(inflater.decompress(rest, _WHOLE_FILE))
        rest = inflater.unconsumed_tail
        if total > _LARGEST_INFLATED:
            raise InputError(
                label, "it inflates past the limit of 512 MiB for a deflated file. Export it uncompressed."
            )
