"""The files of a series repeat most of their header byte for byte. What repeats need not be parsed again."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from io import BytesIO
from itertools import groupby
from typing import Any, NamedTuple, Self

from pydicom.filereader import data_element_generator

PREAMBLE = 132
DEFERRED = 256
"""Bytes. A longer value, such as the pixels, is found but not read."""
_LAST_OF_META = 0x0002FFFF
_DEFINING = (0x00020002, 0x00020010, 0x00080016)
"""The storage class, in both its places, and the transfer syntax."""


class _Span(NamedTuple):
    tag: int
    written: bytes | None
    """None for an element that differs from file to file."""


@dataclass(frozen=True)
class Pattern:
    """The elements of a little-endian file in their order, as far as all files seen so far agree on them."""

    spans: tuple[_Span, ...]
    is_implicit: bool

    @classmethod
    def of(cls, data: bytes, is_implicit: bool) -> Self:
        file, spans = BytesIO(data), []
        file.seek(PREAMBLE)
        meta = data_element_generator(file, False, True, lambda tag, *_: tag > _LAST_OF_META)
        start = PREAMBLE
        for elements in (meta, data_element_generator(file, is_implicit, True, defer_size=DEFERRED)):
            for element in elements:
                spans.append(_Span(int(element.tag), data[start : file.tell()]))
                start = file.tell()
        return cls(tuple(spans), is_implicit)

    @property
    def outline(self) -> tuple[_Span, ...]:
        """What files must share to have one pattern."""
        return tuple(span if span.tag in _DEFINING else _Span(span.tag, None) for span in self.spans)

    def shared_with(self, other: Self) -> Self:
        """Of two patterns with the same outline."""
        pairs = zip(self.spans, other.spans, strict=True)
        return type(self)(tuple(a if a == b else _Span(a.tag, None) for a, b in pairs), self.is_implicit)

    def varying(self, tag: int) -> Self:
        return type(self)(tuple(_Span(tag, None) if each.tag == tag else each for each in self.spans), self.is_implicit)

    @cached_property
    def _steps(self) -> list[bytes | int]:
        """Runs of bytes that must be there, and between them the tags to parse."""
        steps: list[bytes | int] = []
        for varies, group in groupby(self.spans, lambda span: span.written is None):
            spans = list(group)
            steps += [span.tag for span in spans] if varies else [b"".join(span.written or b"" for span in spans)]
        return steps

    def differences(self, data: bytes) -> dict[int, Any] | None:
        """The elements that vary, if all the rest of the file is as in the pattern."""
        file, place, found = BytesIO(data), PREAMBLE, {}
        meta, body = (self._elements(file, is_implicit) for is_implicit in (False, self.is_implicit))
        for step in self._steps:
            if isinstance(step, bytes):
                if not data.startswith(step, place):
                    return None
                place += len(step)
                continue
            file.seek(place)
            element = next(meta if step <= _LAST_OF_META else body, None)
            if element is None or int(element.tag) != step:
                return None
            found[step], place = element, file.tell()
        return found if place == len(data) else None

    @staticmethod
    def _elements(file: BytesIO, is_implicit: bool) -> Iterator[Any]:
        """Each is read from wherever the file then stands."""
        return data_element_generator(file, is_implicit, True, defer_size=DEFERRED)
