"""An image cut into tiles that fit in memory, each read with the margin from which dose can reach it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import product

import numpy as np

from tracermap.imaging.grid import Array
from tracermap.imaging.regions import grown, relative
from tracermap.imaging.voxels import Voxels
from tracermap.pipelines.engine.scheduler import Engine

_TASK_BYTES = 44
"""For each voxel of a tile and its margin."""
_RESULT_BYTES = 32
"""For each voxel of a tile, since the engine holds four results for each thread."""
_SLAB_BYTES = 48
"""For each voxel of the slab that the tiles are gathered in."""
_LEAST_SIDE = 8


@dataclass(frozen=True)
class Patch:
    """A box of an image, which a worker reads for itself."""

    slab: Voxels
    box: tuple[slice, ...]

    @classmethod
    def of(cls, voxels: Voxels, box: tuple[slice, ...]) -> "Patch":
        return cls(voxels.slab(box[0]), box)

    def read(self) -> Array:
        """(frames, z, y, x), which the caller must not change."""
        shape, (_, rows, columns) = [part.stop - part.start for part in self.box], self.box
        if tuple(shape) == self.slab.shape[1:]:
            return np.ascontiguousarray(self.slab.read())
        values = np.empty((self.slab.shape[0], *shape), np.float32)
        for z in range(shape[0]):
            values[:, z] = self.slab.read(slice(z, z + 1))[:, 0, rows, columns]
        return values


@dataclass(frozen=True)
class Tile:
    core: tuple[slice, ...]
    padded: tuple[slice, ...]

    @property
    def origin(self) -> Array:
        return np.array([part.start for part in self.padded])

    @property
    def inner(self) -> tuple[slice, ...]:
        """The core within the padded box."""
        return relative(self.core, self.padded)


def in_slabs(
    task: Callable[[Tile, int], Callable[[], Array]], shape: tuple[int, ...], margin: Array, batches: int,
    engine: Engine, title: str,
) -> Iterator[tuple[int, int, Array]]:  # fmt: skip
    """Run a task for each tile and batch, and yield the first slice, the batch and the values (frames, z, y, x)."""
    sides = _tile_sides(shape, margin, engine.working_bytes)
    cuts = [[slice(at, min(at + side, n)) for at in range(0, n, side)] for side, n in zip(sides, shape, strict=True)]
    order = [((z, y, x), batch) for z, batch, y, x in product(cuts[0], range(batches), *cuts[1:])]
    tasks = [task(Tile(core, grown(core, margin, shape)), batch) for core, batch in order]
    results = engine.map(tasks, title, task_bytes=1.5 * _task_bytes(sides, shape, margin))
    for ((z, y, x), batch), values in zip(order, results, strict=True):
        if values.shape[2:] == shape[1:]:
            yield z.start, batch, values
            continue
        if y.start == x.start == 0:
            slab = np.empty((*values.shape[:2], *shape[1:]), np.float32)
        slab[..., y, x] = values
        if (y.stop, x.stop) == shape[1:]:
            yield z.start, batch, slab


def _task_bytes(sides: Array, shape: tuple[int, ...], margin: Array) -> float:
    return float(_TASK_BYTES * np.minimum(sides + 2 * margin, shape).prod() + _RESULT_BYTES * sides.prod())


def _tile_sides(shape: tuple[int, ...], margin: Array, working_bytes: float) -> Array:
    """As large as leaves room for two tasks and the slab, but not so small that the margins are nearly all the work."""
    counts, least = np.ones(3, int), np.maximum(margin, _LEAST_SIDE)
    counts[0] = min(np.ceil(_SLAB_BYTES * np.prod(shape) / (working_bytes / 3)), max(shape[0] // least[0], 1))
    while _task_bytes(sides := -(-np.array(shape) // counts), shape, margin) > working_bytes / 3:
        can_split = np.array(shape) // (counts + 1) >= least
        if not can_split.any():
            break
        counts[np.argmax(sides / least * can_split)] += 1
    return np.asarray(sides)
