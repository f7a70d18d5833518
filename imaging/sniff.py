"""What kind of file a path is, told from its content. People rename files, and exports often have no ending."""

import struct
import zipfile
import zlib
from enum import Enum
from pathlib import Path

from tracermap.imaging.errors import reading


class Kind(Enum):
    """Each value is the name that messages use."""

    NIFTI = "NIfTI"
    PAIR = "NIfTI pair"
    ANALYZE = "Analyze"
    MGH = "FreeSurfer MGH"
    NRRD = "NRRD"
    ECAT = "ECAT7"
    DICOM = "DICOM"
    ZIP = "zip"
    XLSX = "Excel workbook"
    XLS = "Excel 97 workbook"
    ODS = "OpenDocument spreadsheet"
    TEXT = "text"
    FOLDER = "folder"
    OTHER = "unknown"


WORKBOOKS = frozenset({Kind.XLSX, Kind.XLS, Kind.ODS})
VOLUMES = frozenset({Kind.NIFTI, Kind.PAIR, Kind.ANALYZE, Kind.MGH})
"""The formats that hold a header and a plain array, gzipped or not."""

_START_BYTES = 4096
_GZIP = b"\x1f\x8b"
_SIGNATURES = {
    b"NRRD000": Kind.NRRD,
    b"MATRIX7": Kind.ECAT,
    b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1": Kind.XLS,
    b"PK\3\4": Kind.ZIP,
    b"PK\5\6": Kind.ZIP,
    b"\xff\xfe": Kind.TEXT,
    b"\xfe\xff": Kind.TEXT,
}
_NIFTI_MAGIC = {b"n+1\0": Kind.NIFTI, b"ni1\0": Kind.PAIR, b"n+2\0": Kind.NIFTI, b"ni2\0": Kind.PAIR}
_CONTROL_CODES = bytes([*range(1, 9), *range(14, 26), *range(28, 32)])
"""Those that no text holds. NUL is left out: it pads some instruments' files, and is half of UTF-16."""


def kind_of(path: Path) -> Kind:
    """A file that is missing or cannot be opened is refused. An empty one counts as text."""
    with reading(path, "a file"):
        if path.is_dir():
            return Kind.FOLDER
        if path.exists() and not path.is_file():
            return Kind.TEXT  # a pipe can be read only once, and no other kind can be read from one
        if (header := header_beside(path)) is not None:
            return _kind_of_start(_start(header))
        kind = _kind_of_start(_start(path))
        return _kind_of_zip(path) if kind is Kind.ZIP else kind


def is_gzipped(path: Path) -> bool:
    with reading(path, "a file"), path.open("rb") as file:
        return file.read(2) == _GZIP


def is_dicom(start: bytes) -> bool:
    """With the standard's preamble, or beginning straight with group 2 or 8 as old exports do."""
    return start[128:132] == b"DICM" or (start[:2] in (b"\2\0", b"\10\0") and start[3:4] == b"\0")


def header_beside(path: Path) -> Path | None:
    """The `.hdr` of an `.img`. The voxels of a pair have no signature, so only their name leads to their header."""
    header = other_half(path, ".img", ".hdr")
    return header if header and path.exists() and _kind_of_start(_start(header)) in (Kind.PAIR, Kind.ANALYZE) else None


def other_half(path: Path, own: str, other: str) -> Path | None:
    """The file that differs from `path` in having the ending `other` for `own`. Either may be gzipped."""
    name = path.name.removesuffix(".gz")
    if not name.lower().endswith(own):
        return None
    names = (name[: -len(own)] + ending + gz for ending in (other, other.upper()) for gz in ("", ".gz"))
    return next((file for file in map(path.with_name, names) if file.is_file()), None)


def _start(path: Path) -> bytes:
    """A file's first bytes. For a gzipped volume they are those of the volume."""
    with path.open("rb") as file:
        start = file.read(_START_BYTES)
    if start.startswith(_GZIP):
        try:
            inflated = zlib.decompressobj(16 + zlib.MAX_WBITS).decompress(start, _START_BYTES)
        except zlib.error:
            return start
        return inflated if _kind_of_start(inflated) in VOLUMES else start
    return start


def _kind_of_start(start: bytes) -> Kind:
    if start[128:132] == b"DICM":  # first, since the preamble before it may hold anything
        return Kind.DICOM
    if kind := next((kind for signature, kind in _SIGNATURES.items() if start.startswith(signature)), None):
        return kind
    header_size = {int.from_bytes(start[:4], "little"), int.from_bytes(start[:4], "big")}
    if 348 in header_size and len(start) >= 348:
        return _NIFTI_MAGIC.get(start[344:348], Kind.ANALYZE)
    if 540 in header_size and start[4:8] in _NIFTI_MAGIC:
        return _NIFTI_MAGIC[start[4:8]]
    if len(start) >= 284 and _is_mgh(*struct.unpack(">6i", start[:24])):
        return Kind.MGH
    if is_dicom(start):
        return Kind.DICOM
    is_text = len(start.translate(None, _CONTROL_CODES)) == len(start) and not start.startswith(b"\0\0")
    return Kind.TEXT if is_text else Kind.OTHER


def _is_mgh(version: int, width: int, height: int, depth: int, frames: int, data_type: int) -> bool:
    """The format has no signature beyond its version, which has always been 1."""
    return version == 1 and min(width, height, depth, frames) > 0 and 0 <= data_type <= 10


def _kind_of_zip(path: Path) -> Kind:
    """Workbooks are zips too. A damaged zip stays a zip, whose reader says what is wrong with it."""
    try:
        with zipfile.ZipFile(path) as archive:
            names = {name.lower().replace("\\", "/") for name in archive.namelist()}
    except (zipfile.BadZipFile, NotImplementedError, UnicodeDecodeError):
        return Kind.ZIP
    if names & {"xl/workbook.xml", "xl/workbook.bin"}:
        return Kind.XLSX
    return Kind.ODS if {"mimetype", "content.xml"} <= names else Kind.ZIP
