"""A header's values as plain Python ones. Whatever is wrong with a value shows as one kind of error.

pydicom converts a value when it is first asked for, and hands back text, bytes or several values where a damaged file
has them. Reading through these functions lets the rest of the code trust its types, so that any other error is a bug.
"""

import math
import struct
import zlib
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from datetime import date, datetime, timedelta
from functools import lru_cache
from typing import Any

from pydicom import Dataset
from pydicom.errors import BytesLengthException, InvalidDicomError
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
    found = raw(dataset, keyword) or []
    if not isinstance(found, Sequence) or not all(isinstance(item, Dataset) for item in found):
        raise DamagedAttributeError
    return list(found)


def first_item(dataset: Dataset, keyword: str) -> Dataset:
    return next(iter(items(dataset, keyword)), Dataset())


def creators(dataset: Dataset, group: int) -> list[str]:
    with _parsing():
        return [str(name) for name in dataset.private_creators(group)]


def private(dataset: Dataset, tag: int, creator: str) -> Any:
    """A vendor's attribute, unless another creator owns its block. De-identified files may have lost the creator."""
    group, element = tag >> 16, tag & 0xFF
    is_named = creator in creators(dataset, group)
    if not is_named and (group, 0x10) in dataset:
        return None
    with _parsing():
        tag = dataset.private_block(group, creator).get_tag(element) if is_named else tag
        return dataset[tag].value if tag in dataset else None


@lru_cache(maxsize=4096)
def moment(day: str, time: str) -> datetime | None:
    """A DICOM date and time. Without the date, it falls in year 1."""
    if not time.strip():
        return None
    with _parsing():
        return datetime.combine((day and DA(day)) or date(1, 7, 1), TM(time.replace(":", "").strip()))


def stamp(value: Any, zone: str = "") -> datetime | None:
    """A DICOM date-time on the scanner's clock, whose offset from UTC is `zone`. One without a time of day is none."""
    written = (value.decode("ascii", "replace") if isinstance(value, bytes) else as_text(value)).strip("\0 ")
    if len(written) < 12:
        return None
    with _parsing():
        stated, shift = DT(written), timedelta()
        if zone and stated.tzinfo:
            shift = (DT(f"20000101{zone}").utcoffset() or shift) - (stated.utcoffset() or shift)
        return datetime.combine(stated.date(), stated.time()) + shift
