"""`result.json`: the typed fields of a result that its maps and tables do not hold.

It has each dataclass as an object with the same names. Renaming or removing a stored field therefore raises `FORMAT`,
and needs a migration in `loading`. An array is its type, its shape, and its deflated bytes in base64.
"""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from tracermap.imaging.errors import InputError, reading
from tracermap.imaging.grid import Array
from tracermap.imaging.text import read_bytes

NAME = "result.json"
FORMAT = 1
_LARGEST_BYTES = 2 * 10**9
_KIND = "the details of a result"


class _PackedArray(msgspec.Struct):
    dtype: str
    shape: list[int]
    deflated: bytes


def write_details(path: Path, values: Mapping[str, Any]) -> None:
    path.write_text(json.dumps(msgspec.to_builtins({"format": FORMAT, **values}, enc_hook=_encoded)), "ascii")


def read_details(path: Path, types: Mapping[str, Any]) -> dict[str, Any]:
    from isal import isal_zlib

    faults = (json.JSONDecodeError, UnicodeDecodeError, RecursionError, msgspec.ValidationError, isal_zlib.error)
    with reading(path, _KIND, *faults):
        content = msgspec.convert(json.loads(read_bytes(path, _LARGEST_BYTES)), dict[str, Any])
        if content.get("format") != FORMAT:
            raise InputError(path, f"its format is not {FORMAT}, which this release reads. Update tracermap.")
        return {name: msgspec.convert(content.get(name), kind, dec_hook=_decoded) for name, kind in types.items()}


def _encoded(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        from isal import isal_zlib

        plain = np.packbits(value) if value.dtype == bool else np.ascontiguousarray(value)
        return _PackedArray(value.dtype.str, list(value.shape), isal_zlib.compress(plain.tobytes(), 1))
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, slice):
        return [value.start, value.stop]
    raise NotImplementedError(type(value))


def _decoded(kind: Any, stored: Any) -> Any:
    """msgspec reports a TypeError or ValueError from here as a fault of the file."""
    if kind is slice:
        return slice(*msgspec.convert(stored, tuple[int, int]))
    return _unpacked(msgspec.convert(stored, _PackedArray))


def _unpacked(packed: _PackedArray) -> Array:
    from isal import isal_zlib

    dtype, size = np.dtype(packed.dtype), int(np.prod(packed.shape, dtype=float))
    expected = -(-size // 8) if dtype.kind == "b" else size * dtype.itemsize
    if dtype.kind not in "biuf" or not 0 <= expected < _LARGEST_BYTES:
        raise ValueError("not an array of plain numbers")
    data = isal_zlib.decompressobj().decompress(packed.deflated, expected + 1)
    if len(data) != expected:
        raise ValueError("the array does not fill its shape")
    values = (
        np.unpackbits(np.frombuffer(data, np.uint8), count=size).view(bool)
        if dtype.kind == "b"
        else np.frombuffer(data, dtype)
    )
    return values.reshape(packed.shape)
