"""A header's values as plain Python ones. Whatever is wrong with a value shows as one kind of error.

pydicom converts a value when it is first asked for, and hands back text, bytes or several values where a damaged file
has them. Reading through these functions lets the rest of the code trust its types, so that any other error is a bug.
"""

import math
import re
import struct
import zlib
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from datetime import date, datetime, timedelta, timezone
from functools import lru_cache
from typing import Any

from pydicom import Dataset
from pydicom.dataelem import DataElement, RawDataElement
from pydicom.errors import BytesLengthException, InvalidDicomError
from pydicom.tag import BaseTag
from pydicom.valuerep import DA, DT, TM

from tracermap.imaging.errors import reading

PYDICOM_FAULTS = (
    InvalidDicomError, BytesLengthException, struct.error, zlib.error, EOFError, OSError, NotImplementedError,
    AttributeError, LookupError, OverflowError, TypeError, ValueError,
)  # fmt: skip
"""What pydicom raises while it parses a damaged file. Catch these around its own calls only."""


class DamagedAttributeError(Exception):
    """An attribute cannot be read as what the standard says it is."""


def interpreting(source: object, kind: str = "DICOM") -> AbstractContextManager[None]:
    """Refuse `source` if one of the attributes that are read in the block is damaged."""
    return reading(source, kind, DamagedAttributeError)


@contextmanager
def _parsing() -> Iterator[None]:
    try:
        yield
    except PYDICOM_FAULTS as error:
        raise DamagedAttributeError from error


def as_words(value: Any) -> list[str]:
    if value is None or value == "":
        return []
    is_several = isinstance(value, Sequence) and not isinstance(value, str | bytes)
    return [str(each) for each in value] if is_several else [str(value)]


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else "\\".join(as_words(value))


def as_number(value: Any) -> float | None:
    if value is None or value == "":
        return None
    try:
        result = float(value)
    except (TypeError, ValueError) as error:
        raise DamagedAttributeError from error
    if not math.isfinite(result):
        raise DamagedAttributeError
    return result


def as_numbers(value: Any) -> tuple[float, ...]:
    """Empty where there is no value, or where any of several is empty."""
    several = value if isinstance(value, Sequence) and not isinstance(value, str | bytes) else [value]
    found = [each for each in map(as_number, several) if each is not None]
    return tuple(found) if len(found) == len(several) else ()


def raw(dataset: Dataset, keyword: str) -> Any:
    with _parsing():
        return dataset.get(keyword)


def text(dataset: Dataset, keyword: str) -> str:
    """Several values are joined by backslashes, as in the file."""
    with _parsing():  # a person's name is decoded only here
        return as_text(dataset.get(keyword))


def words(dataset: Dataset, keyword: str) -> list[str]:
    return as_words(raw(dataset, keyword))


def number(dataset: Dataset, keyword: str, default: float = 0.0) -> float:
    found = as_number(raw(dataset, keyword))
    return default if found is None else found


def numbers(dataset: Dataset, keyword: str) -> tuple[float, ...]:
    return as_numbers(raw(dataset, keyword))


def items(dataset: Dataset, keyword: str) -> list[Dataset]:
    return as_items(raw(dataset, keyword))


def as_items(value: Any) -> list[Dataset]:
    found = value or []
    if not isinstance(found, Sequence) or not all(isinstance(item, Dataset) for item in found):
        raise DamagedAttributeError
    return list(found)


def first_item(dataset: Dataset, keyword: str) -> Dataset:
    return next(iter(items(dataset, keyword)), Dataset())


def merged(*datasets: Dataset) -> Dataset:
    """All their attributes, those of the first taking precedence. Private ones stay with their creators."""
    whole = Dataset()
    with _parsing():
        for dataset in reversed(datasets):
            for element in dataset.elements():
                tag = element.tag
                if not tag.is_private:
                    whole[tag] = dataset[tag]
                elif tag.element > 0xFF and (creator := dataset.get((tag.group, tag.element >> 8))) and creator.value:
                    block = whole.private_block(tag.group, _unpadded(creator.value), create=True)
                    whole[block.get_tag(tag.element & 0xFF)] = _retagged(element, block.get_tag(tag.element & 0xFF))
    return whole


def _retagged(element: Any, tag: BaseTag) -> Any:
    """A value that has not been converted yet stays so, since a damaged one must not stop a run that never uses it."""
    if isinstance(element, RawDataElement):
        return element._replace(tag=tag)
    return DataElement(tag, element.VR, element.value, already_converted=True)


def private(dataset: Dataset, tag: int, creator: str) -> Any:
    """A vendor's attribute, in whichever block its creator reserves. De-identified files may have lost the creator."""
    group, element = tag >> 16, tag & 0xFF
    with _parsing():
        owners = {each.tag.element: each.value for each in dataset[(group, 0x10) : (group, 0x100)]}
        blocks = [block for block, owner in owners.items() if is_creator(owner, creator)]
        if not blocks and 0x10 in owners:
            return None
        found = dataset.get((group, (blocks or [0x10])[0] << 8 | element))
        return None if found is None else found.value


def private_text(dataset: Dataset, tag: int, creator: str) -> str:
    return _unpadded(private(dataset, tag, creator))


def private_number(value: Any) -> float | None:
    return as_number(_unpadded(value))


def is_creator(written: Any, creator: str) -> bool:
    return _unpadded(written).lower() == creator.lower()


def _unpadded(value: Any) -> str:
    """Where a file does not give a private attribute's type, pydicom hands back its bytes."""
    return (value.decode("ascii", "replace") if isinstance(value, bytes) else as_text(value)).strip("\0 ")


@lru_cache(maxsize=4096)
def moment(day: str, time: str) -> datetime | None:
    """A DICOM date and time. Without the date, it falls in year 1."""
    if not time.strip():
        return None
    with _parsing():
        return datetime.combine((day and DA(day)) or date(1, 7, 1), TM(time.replace(":", "").strip()))


@lru_cache(maxsize=64)
def utc_offset(written: str) -> timedelta | None:
    if not (found := re.fullmatch(r"([+-]?)([01]\d):?([0-5]\d)", written.strip())):
        return None
    return timedelta(hours=int(found[2]), minutes=int(found[3])) * (-1 if found[1] == "-" else 1)


def in_zone(when: datetime | None, zone: str) -> datetime | None:
    """With the offset from UTC that is written in `zone`, unless it has its own."""
    if when is None or when.tzinfo or (offset := utc_offset(zone)) is None:
        return when
    return when.replace(tzinfo=timezone(offset))


def stamp(value: Any) -> datetime | None:
    """A DICOM date-time, with its offset from UTC if it has one. One that stops short of the minute is none."""
    written, zone = _split_zone(value)
    if len(written) < len("YYYYMMDDhhmm"):
        return None
    with _parsing():
        stated = DT(written)
    return in_zone(datetime.combine(stated.date(), stated.time()), zone)


def day_of(value: Any) -> date | None:
    """The date of a DICOM date-time, also where no time of day follows."""
    written = _split_zone(value)[0]
    with _parsing():
        return DA(written[:8]) if len(written) >= len("YYYYMMDD") else None


def _split_zone(value: Any) -> tuple[str, str]:
    written = _unpadded(value)
    zone = re.search(r"[+-]\d\d:?\d\d$", written)
    return (written[: zone.start()], zone[0]) if zone else (written, "")
