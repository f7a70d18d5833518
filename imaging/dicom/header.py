"""Quick access to the few attributes that are needed from each of thousands of files.

This uses pydicom's partial read and raw elements, which are below its everyday interface. The tests in
`tests/imaging/test_libraries.py` check that they still give what `dcmread` does.
"""

import zlib
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from io import BufferedReader, BytesIO
from pathlib import Path
from typing import Any, BinaryIO

import pydicom
from pydicom.datadict import tag_for_keyword
from pydicom.dataelem import RawDataElement, convert_raw_data_element
from pydicom.filereader import read_partial
from pydicom.tag import BaseTag

from tracermap.imaging.dicom.attributes import PYDICOM_FAULTS, as_number, as_numbers, as_text
from tracermap.imaging.dicom.repeats import DEFERRED, PREAMBLE, Pattern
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
_KEYWORD_OF = {tag: keyword for keyword, tag in TAGS.items() if keyword != "PixelData"}
_WANTED: list[BaseTag | int] = [BaseTag(tag) for tag in TAGS.values()]
_WHOLE_FILE = 2**20
_LARGEST_INFLATED = 2**29
_RAW = ("", pydicom.uid.ImplicitVRLittleEndian, pydicom.uid.ExplicitVRLittleEndian)
_NOT_PLAIN = ("", pydicom.uid.ExplicitVRBigEndian, pydicom.uid.DeflatedExplicitVRLittleEndian)
_MOST_PATTERNS, _MOST_UNLIKE = 7, 50
"""Learning a pattern costs a second parse, so it is given up where no files are alike."""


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


class HeaderReader:
    """Reads files one after another, and learns what their headers have in common."""

    def __init__(self) -> None:
        self._known: dict[tuple[object, ...], tuple[Pattern, Header, str]] = {}
        self._unlike = 0
        """How many files in a row have matched no pattern."""

    def read(self, path: Path, label: Path) -> Header | None:
        """None for a file that is not DICOM."""
        with reading(label, "DICOM", zlib.error), path.open("rb", buffering=0) as file:
            start, size = file.read(_WHOLE_FILE), file.seek(0, 2)
            if not is_dicom(start):
                return None
            is_plain = size == len(start) and start[PREAMBLE - 4 : PREAMBLE] == b"DICM"
            if is_plain and (header := self._like_another(path, label, start)):
                self._unlike = 0
                return header
            file.seek(0)
            header, syntax = _parsed(path, label, BufferedReader(file), start, size)
        self._unlike += 1
        if is_plain and syntax not in _NOT_PLAIN and self._unlike < _MOST_UNLIKE:
            self._learn(header, syntax, start)
        return header

    def _like_another(self, path: Path, label: Path, data: bytes) -> Header | None:
        for pattern, other, syntax in reversed(self._known.values()):
            with suppress(*PYDICOM_FAULTS):  # the ordinary reading will say what is wrong
                if (elements := pattern.differences(data)) is not None:
                    values, pixels = other.values | _values(elements), elements.get(TAGS["PixelData"])
                    return Header(path, label, values, other.kind, *_pixel_bytes(pixels, syntax, len(data)))
        return None

    def _learn(self, header: Header, syntax: str, data: bytes) -> None:
        with suppress(*PYDICOM_FAULTS):
            pattern = Pattern.of(data, syntax == pydicom.uid.ImplicitVRLittleEndian).varying(TAGS["PixelData"])
            key = pattern.outline
            if earlier := self._known.pop(key, None):
                pattern = pattern.shared_with(earlier[0])
            self._known = dict([*self._known.items()][-_MOST_PATTERNS:]) | {key: (pattern, header, syntax)}
            # pydicom forgives faults, such as a wrongly stated syntax, that a pattern would not see.
            if not set(header.values) <= {_KEYWORD_OF.get(span.tag) for span in key}:
                del self._known[key]


def _parsed(path: Path, label: Path, file: BinaryIO, start: bytes, size: int) -> tuple[Header, str]:
    """With the file's transfer syntax, if it states one."""
    if pydicom.uid.DeflatedExplicitVRLittleEndian.encode() in start[:1024]:
        _check_inflation(file.read(), label)
        file.seek(0)
    with reading(label, "DICOM", *PYDICOM_FAULTS):
        dataset = read_partial(BytesIO(start) if size == len(start) else file, None, DEFERRED, True, _WANTED)
        elements = {int(tag): element for tag, element in dataset.items()}
        values, syntax = _values(elements), str(dataset.file_meta.get("TransferSyntaxUID") or "")
        kind = _class_name(as_text(values.get("SOPClassUID") or dataset.file_meta.get("MediaStorageSOPClassUID")))
    return Header(path, label, values, kind, *_pixel_bytes(elements.get(TAGS["PixelData"]), syntax, size)), syntax


def _values(elements: dict[int, Any]) -> dict[str, Any]:
    return {_KEYWORD_OF[tag]: _value(element) for tag, element in elements.items() if tag in _KEYWORD_OF}


def _pixel_bytes(pixels: Any, syntax: str, size: int) -> tuple[int | None, int | None]:
    """`Header.pixel_offset` and `Header.pixel_bytes`."""
    if isinstance(pixels, RawDataElement) and syntax in _RAW:
        return pixels.value_tell, min(pixels.length, size - pixels.value_tell)
    return None, 0 if pixels is None else None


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
