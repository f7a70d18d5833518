"""Lazy 4D values, read a slab at a time. Nothing is memory-mapped, so resident memory stays what the reader asked for.

Every kind can be sent to another process, which then reads its own part. `tests/imaging/test_contract.py` holds all
readers to this.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

import numpy as np
from isal import igzip, isal_zlib

from tracermap.imaging.errors import InputError, reading
from tracermap.imaging.grid import Array
from tracermap.imaging.scratch import Scratch

_PIECE_VOXELS = 2**21


class Voxels(ABC):
    shape: tuple[int, ...]
    """(frames, z, y, x)."""
    seekable: bool = True
    """Whether a slab costs no more than its own size to read."""

    @abstractmethod
    def read_into(self, out: Array, frame: int, first: int) -> None:
        """Fill `out` (z, y, x) with one frame's slices from `first` on."""

    def read(self, slices: slice = slice(None), frames: Sequence[int] | None = None) -> Array:
        """Float32 values (frames, z, y, x). The caller must not change them."""
        first, last, _ = slices.indices(self.shape[1])
        chosen = range(self.shape[0]) if frames is None else frames
        block = np.empty((len(chosen), last - first, *self.shape[2:]), np.float32)
        for out, frame in zip(block, chosen, strict=True):
            self.read_into(out, frame, first)
        return block

    def read_frame(self, frame: int, slices: slice = slice(None)) -> Array:
        return np.asarray(self.read(slices, [frame])[0])

    def pieces(self) -> Iterator[tuple[int, int, Array]]:
        """Everything in file order, as (frame, first slice, values)."""
        for frame in range(self.shape[0]):
            for slices in self.piece_slices():
                yield frame, slices.start, self.read_frame(frame, slices)

    def piece_slices(self, multiple: int = 1) -> list[slice]:
        step = max(_PIECE_VOXELS // (self.shape[2] * self.shape[3] * multiple), 1) * multiple
        return [slice(first, min(first + step, self.shape[1])) for first in range(0, self.shape[1], step)]

    def slab(self, slices: slice) -> "Voxels":
        """These slices alone, with no more attached than is needed to read them."""
        return _Slab(self, slices.start, (self.shape[0], slices.stop - slices.start, *self.shape[2:]))

    @property
    def nbytes(self) -> int:
        return 4 * int(np.prod(self.shape, dtype=float))


class Store(Voxels):
    @abstractmethod
    def write(self, frame: int, first: int, values: Array) -> None: ...


@dataclass
class _Slab(Voxels):
    whole: Voxels
    first: int
    shape: tuple[int, ...]

    def read_into(self, out: Array, frame: int, first: int) -> None:
        self.whole.read_into(out, frame, self.first + first)


class InMemory(Store):
    def __init__(self, array: Array) -> None:
        self.array, self.shape = array, array.shape

    def read_into(self, out: Array, frame: int, first: int) -> None:
        out[...] = self.array[frame, first : first + len(out)]

    def read(self, slices: slice = slice(None), frames: Sequence[int] | None = None) -> Array:
        return self.array[:, slices] if frames is None and self.is_ready else super().read(slices, frames)

    def read_frame(self, frame: int, slices: slice = slice(None)) -> Array:
        return self.array[frame, slices] if self.is_ready else super().read_frame(frame, slices)

    @property
    def is_ready(self) -> bool:
        """Whether it can be read without a copy."""
        return bool(self.array.dtype == np.float32 and self.array[0].flags.c_contiguous)

    def write(self, frame: int, first: int, values: Array) -> None:
        self.array[frame, first : first + len(values)] = values

    def slab(self, slices: slice) -> Voxels:
        return InMemory(self.array[:, slices])


@dataclass
class RawFile(Store):
    """Values stored one after another from `offset`."""

    path: Path
    shape: tuple[int, ...]
    dtype: np.dtype[np.generic]
    offset: int = 0
    owner: Scratch | None = None

    def position(self, frame: int, first: int) -> int:
        return self.offset + (frame * self.shape[1] + first) * self.shape[2] * self.shape[3] * self.dtype.itemsize

    def read_into(self, out: Array, frame: int, first: int) -> None:
        stored = out if self.dtype == out.dtype else np.empty(out.shape, self.dtype)
        with self.path.open("rb") as file:
            file.seek(self.position(frame, first))
            if file.readinto(stored.view("B").data) != stored.nbytes:
                raise InputError(self.path, "it is cut off. Copy or export it again.")
        if stored is not out:
            out[...] = stored

    def write(self, frame: int, first: int, values: Array) -> None:
        with self.path.open("r+b") as file:
            file.seek(self.position(frame, first))
            file.write(np.ascontiguousarray(values, self.dtype).data)


class GzipFile(Voxels):
    seekable = False

    def __init__(self, raw: RawFile) -> None:
        self.raw, self.shape = raw, raw.shape

    def read_into(self, out: Array, frame: int, first: int) -> None:
        with self._opened() as file:
            file.seek(self.raw.position(frame, first))
            out[...] = self._next(file, out.shape)

    def pieces(self) -> Iterator[tuple[int, int, Array]]:
        with self._opened() as file:
            file.seek(self.raw.offset)
            for frame in range(self.shape[0]):
                for slices in self.piece_slices():
                    shape = (slices.stop - slices.start, *self.shape[2:])
                    yield frame, slices.start, self._next(file, shape).astype("f4", copy=False)
            file.read(1)  # reaching the end is what verifies the checksum

    @contextmanager
    def _opened(self) -> Iterator[BinaryIO]:
        with reading(self.raw.path, "gzip", EOFError, isal_zlib.error), igzip.open(self.raw.path) as file:
            yield file

    def _next(self, file: BinaryIO, shape: tuple[int, ...]) -> Array:
        size = int(np.prod(shape)) * self.raw.dtype.itemsize
        if len(data := file.read(size)) < size:
            raise InputError(self.raw.path, "it is cut off. Copy or export it again.")
        return np.frombuffer(data, self.raw.dtype).reshape(shape)


class Scaled(Voxels):
    """Values times a factor for each frame and slice, plus an intercept."""

    def __init__(self, base: Voxels, factor: Array | float, intercept: float = 0.0) -> None:
        self.base, self.shape, self.seekable, self.intercept = base, base.shape, base.seekable, intercept
        self.factor = np.broadcast_to(np.asarray(factor, np.float32), base.shape[:2])

    def _scale(self, values: Array, frame: int, first: int) -> Array:
        return np.asarray(
            values * self.factor[frame, first : first + len(values), None, None] + np.float32(self.intercept)
        )

    def read_into(self, out: Array, frame: int, first: int) -> None:
        self.base.read_into(out, frame, first)
        out[...] = self._scale(out, frame, first)

    def pieces(self) -> Iterator[tuple[int, int, Array]]:
        return ((frame, first, self._scale(values, frame, first)) for frame, first, values in self.base.pieces())

    def slab(self, slices: slice) -> Voxels:
        return Scaled(self.base.slab(slices), self.factor[:, slices], self.intercept)


def scaled(base: Voxels, factor: Array | float, intercept: float = 0.0) -> Voxels:
    return base if np.all(factor == 1) and not intercept else Scaled(base, factor, intercept)


class Gathered(Voxels):
    """Chosen frames of one or more images on the same grid, in a new order."""

    def __init__(self, frames: Sequence[tuple[Voxels, int]]) -> None:
        self.frames, self.shape = list(frames), (len(frames), *frames[0][0].shape[1:])
        self.bases = {id(base): base for base, _ in frames}
        self.seekable = all(base.seekable for base in self.bases.values())

    def read_into(self, out: Array, frame: int, first: int) -> None:
        base, index = self.frames[frame]
        base.read_into(out, index, first)

    def pieces(self) -> Iterator[tuple[int, int, Array]]:
        if self.seekable:
            yield from super().pieces()
            return
        places = {(id(base), index): frame for frame, (base, index) in enumerate(self.frames)}
        for key, base in {id(base): base for base, _ in self.frames}.items():
            yield from ((places[key, i], first, values) for i, first, values in base.pieces() if (key, i) in places)

    def slab(self, slices: slice) -> Voxels:
        slabs = {id(base): base.slab(slices) for base in self.bases.values()}
        return Gathered([(slabs[id(base)], index) for base, index in self.frames])


def new_store(shape: tuple[int, ...], *, in_memory: bool, dtype: type = np.float32) -> Store:
    if in_memory:
        return InMemory(np.empty(shape, dtype))
    scratch = Scratch()
    (scratch.path / "voxels").touch(0o600)
    return RawFile(scratch.path / "voxels", shape, np.dtype(dtype), owner=scratch)


def staged(voxels: Voxels, *, in_memory: bool) -> Voxels:
    """A copy that is quick to read in any order."""
    store = new_store(voxels.shape, in_memory=in_memory)
    if isinstance(store, InMemory) and voxels.seekable:
        for frame, out in enumerate(store.array):
            voxels.read_into(out, frame, 0)
        return store
    for piece in voxels.pieces():
        store.write(*piece)
    return store
