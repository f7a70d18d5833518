"""Where an image's voxels lie in the patient."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from tracermap.imaging.errors import InputError

Array = NDArray[Any]

LPS = np.diag([-1.0, -1.0, 1.0, 1.0])
"""Turns DICOM's and ITK's patient coordinates into NIfTI's, and back."""
NO_SPACE, SCANNER_SPACE, ALIGNED_SPACE = 0, 1, 2
"""NIfTI's codes for what coordinates refer to. Those above them are standard spaces, such as MNI's."""
_TOWARDS = {"R": (1, 0, 0), "L": (-1, 0, 0), "A": (0, 1, 0), "P": (0, -1, 0), "S": (0, 0, 1), "I": (0, 0, -1)}
_LONGEST_SIDE = 4096
_MOST_VOXELS = 2**30


@dataclass(frozen=True, eq=False)
class Grid:
    """Arrays are indexed (z, y, x), as files store them. The affine takes (x, y, z) indices to RAS millimetres."""

    shape: tuple[int, ...]
    affine: Array
    space: int = SCANNER_SPACE
    is_oriented: bool = True
    """False where the file does not say which way its axes point, so that their directions are only nominal."""

    @classmethod
    def checked(cls, source: object, shape: tuple[int, ...], affine: Array) -> Self:
        grid = cls(tuple(int(n) for n in shape), np.array(affine, float))
        if min(grid.shape) < 1 or max(grid.shape) > _LONGEST_SIDE or grid.size > _MOST_VOXELS:
            raise InputError(
                source,
                f"its dimensions {grid.shape[::-1]} are beyond the limit of {_LONGEST_SIDE} a side and {_MOST_VOXELS} "
                "voxels a frame. The header is probably damaged: export it again.",
            )
        if not np.isfinite(affine).all() or not all(1e-3 < size < 1e3 for size in grid.spacing):
            raise InputError(source, "its voxel size or position is missing or absurd. Export it again.")
        if not np.allclose(grid.direction.T @ grid.direction, np.eye(3), atol=5e-3):
            raise InputError(source, "its axes are sheared (a tilted gantry?). Resample it to a rectangular grid.")
        return grid

    @property
    def size(self) -> int:
        return int(np.prod(self.shape, dtype=float))

    @property
    def spacing(self) -> tuple[float, float, float]:
        """Millimetres along z, y and x."""
        x, y, z = np.linalg.norm(self.affine[:3, :3], axis=0)
        return float(z), float(y), float(x)

    @property
    def direction(self) -> Array:
        return np.asarray(self.affine[:3, :3] / self.spacing[::-1])

    @property
    def axes(self) -> str:
        """The side of the patient towards which x, y and z run, such as LPS."""
        letters = list(_TOWARDS)
        return "".join(letters[index] for index in np.argmax(directions(letters).T @ self.direction, axis=0))

    def turned(self, assumed: str, true: str) -> Self:
        """The same voxels, if the file's axes run towards `true` and were taken to run towards `assumed`."""
        turn = np.eye(4)
        turn[:3, :3] = directions(true) @ directions(assumed).T
        return replace(self, affine=turn @ self.affine, is_oriented=True)

    @property
    def voxel_ml(self) -> float:
        return float(np.prod(self.spacing)) / 1000

    def matches(self, other: "Grid") -> bool:
        return self.shape == other.shape and np.allclose(self.corners, other.corners, atol=0.02 * min(self.spacing))

    @property
    def corners(self) -> Array:
        """The eight outermost voxel centres, as rows."""
        return self.to_world(np.array(list(np.ndindex(2, 2, 2))) * (np.array(self.shape) - 1))

    def to_world(self, indices: Array) -> Array:
        """From rows of (z, y, x)."""
        return np.asarray(indices[..., ::-1] @ self.affine[:3, :3].T + self.affine[:3, 3])

    def to_index(self, points: Array) -> Array:
        return np.asarray(((points - self.affine[:3, 3]) @ np.linalg.inv(self.affine[:3, :3]).T)[..., ::-1])

    def crop(self, box: tuple[slice, ...]) -> Self:
        ranges = [range(*part.indices(n)) for part, n in zip((*box, *[slice(None)] * 3), self.shape, strict=False)]
        affine = self.affine.copy()
        affine[:3, 3] = self.to_world(np.array([r.start for r in ranges]))
        return replace(self, shape=tuple(map(len, ranges)), affine=affine)

    def padded(self, margin: int | Array) -> Self:
        """With so many more voxels on both sides, one number for all axes or one for each."""
        more, affine = np.broadcast_to(margin, 3), self.affine.copy()
        affine[:3, 3] = self.to_world(-more)
        return type(self)(tuple((self.shape + 2 * more).tolist()), affine)

    def box_around(self, points: Array, margin: int) -> tuple[slice, ...]:
        """The part of this grid that holds the points. It may be empty."""
        indices = self.to_index(points)
        low = np.clip(np.floor(indices.min(axis=0)) - margin, 0, self.shape).astype(int)
        high = np.clip(np.ceil(indices.max(axis=0)) + margin + 1, low, self.shape).astype(int)
        return tuple(map(slice, low.tolist(), high.tolist()))

    def binned(self, factors: tuple[int, ...]) -> Self:
        """The grid of the means that `bin_volume` takes."""
        affine = self.affine.copy()
        affine[:3, :3] *= factors[::-1]
        affine[:3, 3] = self.to_world((np.array(factors) - 1) / 2)
        return replace(self, shape=tuple(n // f for n, f in zip(self.shape, factors, strict=True)), affine=affine)


def directions(axes: Iterable[str]) -> Array:
    """As columns in RAS, from letters such as LPS."""
    return np.array([_TOWARDS[letter] for letter in axes], float).T


def bin_volume(volume: Array, factors: tuple[int, ...]) -> Array:
    """Means over boxes of voxels, along the last three axes. Voxels left over at the far faces are dropped."""
    for axis, factor in zip((-3, -2, -1), factors, strict=True):
        if factor > 1:
            lanes = np.moveaxis(volume, axis, 0)
            end = len(lanes) // factor * factor
            total = lanes[0:end:factor] + lanes[1:end:factor]
            for offset in range(2, factor):
                total += lanes[offset:end:factor]
            volume = np.moveaxis(total, 0, axis)
    return np.asarray(volume / np.float32(np.prod(factors)))
