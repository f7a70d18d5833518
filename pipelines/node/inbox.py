"""A received object, from its bytes to its file."""

import struct
from contextlib import nullcontext
from io import BytesIO
from pathlib import Path
from typing import NamedTuple

from pydicom import Dataset, dcmread
from pydicom.datadict import tag_for_keyword
from pydicom.filereader import read_dataset
from pydicom.tag import BaseTag, Tag
from pydicom.uid import PYDICOM_IMPLEMENTATION_UID, UID

from tracermap.imaging.dicom.attributes import PYDICOM_FAULTS, DamagedAttributeError, text
from tracermap.imaging.dicom.write import is_own_output
from tracermap.pipelines.node.agenda import Agenda
from tracermap.pipelines.node.folders import Folders, sync

# Some anonymisers give every slice one SOPInstanceUID, so place and time are part of an object's identity.
_IDENTITY = ("SOPInstanceUID", "ImagePositionPatient", "AcquisitionTime", "FrameReferenceTime")
_REQUIRED = ("SOPClassUID", "SOPInstanceUID", "StudyInstanceUID", "SeriesInstanceUID")
_OTHERS = ("PatientID", "PatientName", "PatientBirthDate", "Modality", "Manufacturer")
_TAGS: list[BaseTag | int] = [
    Tag(k) for k in (*_IDENTITY, *_REQUIRED, *_OTHERS, "RadiopharmaceuticalInformationSequence")
]
_LAST_TAG = int(max(_TAGS))
_OF_THE_ENCODING = {"PixelData", "DerivationDescription", "DerivationCodeSequence", "DataSetTrailingPadding"}


class NotUnderstoodError(Exception):
    """The bytes are not a data set."""


class Place(NamedTuple):
    sop_class: str
    sop_instance: str
    syntax: str
    is_complete: bool
    """Whether it has all the UIDs that every stored object must have."""
    patient: str
    study: str
    series: str | None
    """None for our own output."""
    name: str


def place_of(data: BytesIO, syntax: UID, folders: Folders) -> Place:
    data.seek(0)
    try:
        dataset = read_dataset(
            data,
            syntax.is_implicit_VR,
            syntax.is_little_endian,
            stop_when=lambda tag, *_: int(tag) > _LAST_TAG,
            specific_tags=_TAGS,
        )
        sop_class, sop_instance, study, series = uids = [_plain(dataset, keyword) for keyword in _REQUIRED]
        # Objects from one patient's different machines agree in the ID, and often in nothing else.
        who = [text(dataset, "PatientID").strip()]
        if not who[0]:
            name = text(dataset, "PatientName").strip("^ ").lower()
            who += [name, text(dataset, "PatientBirthDate")] if name else [study]
        return Place(
            sop_class,
            sop_instance,
            syntax,
            all(uids),
            f"patient-{folders.pseudonym(*who)}",
            f"study-{folders.pseudonym(study)}",
            None if is_own_output(dataset) else f"series-{folders.pseudonym(series)}",
            f"{folders.pseudonym(*(_plain(dataset, keyword) for keyword in _IDENTITY), digits=24)}.dcm",
        )
    except (DamagedAttributeError, RecursionError, *PYDICOM_FAULTS):
        raise NotUnderstoodError from None


def _plain(dataset: Dataset, keyword: str) -> str:
    """A UID, number or time as it is written. Converting it would take longer than storing the slice."""
    element = dataset.get_item(tag_for_keyword(keyword) or 0)
    return str(element.value, "latin-1").strip("\0 ") if element is not None and element.value else ""


def _preamble(place: Place) -> bytes:
    """All that a file has before its data set (PS3.10 7.1). pydicom would take a millisecond for each."""
    uids = {0x02: place.sop_class, 0x03: place.sop_instance, 0x10: place.syntax, 0x12: PYDICOM_IMPLEMENTATION_UID}
    elements = struct.pack("<HH2sHL2s", 2, 0x01, b"OB", 0, 2, b"\0\1")
    for number, uid in uids.items():
        value = uid.encode("latin-1") + b"\0" * (len(uid) % 2)
        elements += struct.pack("<HH2sH", 2, number, b"UI", len(value)) + value
    return bytes(128) + b"DICM" + struct.pack("<HH2sHL", 2, 0x00, b"UL", 4, len(elements)) + elements


def keep(place: Place, data: BytesIO, agenda: Agenda) -> None:
    """A copy of what is there changes nothing. A corrected object takes the place of the old one, which is kept."""
    folders, preamble = agenda.ledger.folders, _preamble(place)
    study = folders.received(place.patient) / place.study
    path = study / (place.series or "own-output") / place.name
    if (exists := path.exists()) and _is_copy(path, preamble, data):
        sync(path.parent)  # the node may have been killed just before it did this
        return
    if place.series is None:
        agenda.note_own_output(place.patient, place.study)
    with agenda.receiving(place.patient, place.study) if place.series else nullcontext():
        if exists:
            folders.write(study / "replaced" / f"{path.stat().st_mtime_ns}-{place.name}", path.read_bytes())
        folders.write(path, preamble, data.getvalue())


def _is_copy(path: Path, preamble: bytes, data: BytesIO) -> bool:
    """On another route, an object may have been encoded anew and have gained private attributes."""
    stored, received = path.read_bytes(), preamble + data.getvalue()
    if stored == received:
        return True
    try:
        old, new = (dcmread(BytesIO(each)) for each in (stored, received))
        syntaxes = [each.file_meta.TransferSyntaxUID for each in (old, new)]
        # Pixels are not decoded in the node's own process. The standard gives changed pixels a new UID.
        are_comparable = syntaxes[0] == syntaxes[1] or all(s.is_little_endian and not s.is_compressed for s in syntaxes)
        return _values(old) == _values(new) and not (are_comparable and old.get("PixelData") != new.get("PixelData"))
    except (RecursionError, *PYDICOM_FAULTS):
        return False


def _values(dataset: Dataset) -> dict[str, object]:
    return {
        element.keyword: [_values(item) for item in element.value] if element.VR == "SQ" else element.value
        for element in dataset
        if element.keyword and element.keyword not in _OF_THE_ENCODING
    }
