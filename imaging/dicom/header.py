"""Quick access to the few attributes that are needed from each of thousands of files."""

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

from tracermap.imaging.errors import InputError, reading

_KEYWORDS = """
    SOPClassUID SOPInstanceUID SeriesInstanceUID SeriesNumber Modality AcquisitionDate AcquisitionTime
    AcquisitionDateTime FrameReferenceTime ActualFrameDuration DecayFactor DecayCorrection Units ImagePositionPatient
    ImageOrientationPatient PixelSpacing Rows Columns NumberOfFrames BitsAllocated BitsStored PixelRepresentation
    SamplesPerPixel RescaleSlope RescaleIntercept PixelData
"""
_TAGS = {keyword: int(tag_for_keyword(keyword) or 0) for keyword in _KEYWORDS.split()}
PHILIPS_SUV, PHILIPS_ACTIVITY = 0x70531000, 0x70531009
_WANTED: list[BaseTag | int] = [BaseTag(tag) for tag in (*_TAGS.values(), PHILIPS_SUV, PHILIPS_ACTIVITY)]
_WHOLE_FILE = 2**20
_LARGEST_INFLATED = 2**29
_RAW = (pydicom.uid.ImplicitVRLittleEndian, pydicom.uid.ExplicitVRLittleEndian)


@dataclass(frozen=True, slots=True)
class Header:
    path: Path
    label: Path
    values: dict[int, Any]
    kind: str
    """The name of its storage class."""
    pixel_offset: int | None
    """Where plain little-endian pixels start. None for any other encoding."""
    pixel_bytes: int | None
    """How many bytes of pixels the file really holds. None where they are compressed."""

    def get(self, keyword: str, default: Any = None) -> Any:
        value = self.values.get(_TAGS[keyword])
        return default if value is None or value == "" else value

    @property
    def has_pixels(self) -> bool:
        return _TAGS["PixelData"] in self.values

    def dataset(self) -> pydicom.Dataset:
        """The whole header."""
        with reading(self.label, "DICOM"):
            return pydicom.dcmread(self.path, stop_before_pixels=True, force=True)


def looks_like_dicom(start: bytes) -> bool:
    """With the standard's preamble, or beginning straight with group 2 or 8 as old exports do."""
    return start[128:132] == b"DICM" or (start[:2] in (b"\2\0", b"\10\0") and start[3:4] == b"\0")


def read_header(path: Path, label: Path) -> Header | None:
    """None for a file that is not DICOM."""
    with reading(label, "DICOM"), path.open("rb") as file:
        start = file.read(_WHOLE_FILE)
        if not looks_like_dicom(start):
            return None
        size = file.seek(0, 2)
        file.seek(0)
        if pydicom.uid.DeflatedExplicitVRLittleEndian.encode() in start[:1024]:
            _check_inflation(file.read(), label)
            file.seek(0)
        dataset = read_partial(BytesIO(start) if size == len(start) else file, None, 256, True, _WANTED)
        values, offset, length = {}, None, None
        for tag, raw in dataset.items():
            if not isinstance(raw, RawDataElement):
                values[int(tag)] = raw.value
            elif int(tag) != _TAGS["PixelData"]:
                values[int(tag)] = _converted(int(tag), raw.VR, raw.value, raw.is_implicit_VR, raw.is_little_endian)
            else:
                values[int(tag)] = True
                if dataset.file_meta.get("TransferSyntaxUID", _RAW[0]) in _RAW:
                    offset, length = raw.value_tell, min(raw.length, size - raw.value_tell)
        storage_class = values.get(_TAGS["SOPClassUID"]) or dataset.file_meta.get("MediaStorageSOPClassUID", "")
        return Header(path, label, values, pydicom.uid.UID(str(storage_class)).name, offset, length)


@lru_cache(maxsize=8192)
def _converted(tag: int, vr: str | None, value: bytes | None, implicit: bool, little: bool) -> Any:
    """Most values repeat from file to file, and converting them is most of pydicom's time."""
    if not value:
        return None
    if tag in (PHILIPS_SUV, PHILIPS_ACTIVITY) and vr in (None, "UN"):
        vr = "DS"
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


def private(dataset: pydicom.Dataset, tag: int, creator: str) -> Any:
    """A vendor's attribute, unless another creator owns its block. De-identified files may have lost the creator."""
    group, element = tag >> 16, tag & 0xFF
    if creator in dataset.private_creators(group):
        tag = dataset.private_block(group, creator).get_tag(element)
    elif (group, 0x10) in dataset:
        return None
    return dataset[tag].value if tag in dataset else None
