"""Planes sorted into frames and slices by their positions and times, never by names or numbers."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from tracermap.imaging.dicom.attributes import PYDICOM_FAULTS
from tracermap.imaging.dicom.planes import Mapping, Plane
from tracermap.imaging.errors import InputError, reading
from tracermap.imaging.grid import LPS, Array, Grid
from tracermap.imaging.series import MOST_FRAMES
from tracermap.imaging.voxels import Voxels

_SAME_PLACE_MM = 0.02
_JITTER = 0.1
"""Of the slice step. Bed joins reach 3%; a lost slice is 100%."""


@dataclass(frozen=True, slots=True)
class _Pixels:
    path: Path
    label: Path
    index: int
    offset: int | None
    dtype: str
    unused_bits: int
    slope: float
    intercept: float
    mappings: tuple[Mapping, ...]

    def stored(self, shape: tuple[int, ...]) -> Array:
        if self.offset is None:
            from pydicom import dcmread
            from pydicom.pixels import pixel_array  # type: ignore[attr-defined]  # documented, but not in __all__

            with reading(self.label, "DICOM in an encoding that can be decoded", RuntimeError, *PYDICOM_FAULTS):
                try:
                    return np.asarray(pixel_array(self.path, index=self.index, raw=True)).reshape(shape)
                except (AttributeError, ValueError):  # only the whole-file route can inflate
                    return np.asarray(pixel_array(dcmread(self.path), index=self.index, raw=True)).reshape(shape)
        size = shape[0] * shape[1] * int(self.dtype[2:])
        with self.path.open("rb", buffering=0) as file:
            file.seek(self.offset + self.index * size)
            data = file.read(size)
        if len(data) < size:
            raise InputError(self.label, "it is cut off. Copy it again.")
        values = np.frombuffer(data, self.dtype).reshape(shape)
        return (values << self.unused_bits) >> self.unused_bits if self.unused_bits else values

    def read_into(self, out: Array) -> None:
        stored = self.stored(out.shape)
        line: _Pixels | Mapping | None = self
        if self.mappings:
            line = next(
                (m for m in self.mappings if not m.table and m.first <= stored.min() <= stored.max() <= m.last), None
            )
        if line is not None:
            np.multiply(stored, np.float32(line.slope), out=out, casting="unsafe")
            if line.intercept:
                out += np.float32(line.intercept)
            return
        out[...] = np.where(stored == 0, 0, np.nan)  # a range often starts at 1, leaving out empty space
        for mapping in self.mappings:
            inside = (stored >= mapping.first) & (stored <= mapping.last)
            if not mapping.table:
                out[inside] = stored[inside] * mapping.slope + mapping.intercept
            else:
                out[inside] = np.interp(stored[inside] - mapping.first, np.arange(len(mapping.table)), mapping.table)


class DicomVoxels(Voxels):
    def __init__(self, pixels: list[list[_Pixels]], plane_shape: tuple[int, ...]) -> None:
        self.pixels, self.shape = pixels, (len(pixels), len(pixels[0]), *plane_shape)
        self.seekable = all(plane.offset is not None for frame in pixels for plane in frame)

    @classmethod
    def of(cls, planes: list[list[Plane]], plane_shape: tuple[int, ...]) -> "DicomVoxels":
        return cls([[_pixels(plane) for plane in frame] for frame in planes], plane_shape)

    def read_into(self, out: Array, frame: int, first: int) -> None:
        for plane, pixels in zip(out, self.pixels[frame][first:], strict=False):
            pixels.read_into(plane)

    def slab(self, slices: slice) -> Voxels:
        return DicomVoxels([frame[slices] for frame in self.pixels], self.shape[2:])


def _pixels(plane: Plane) -> _Pixels:
    header, bits = plane.header, plane.header.integer("BitsAllocated")
    unused_bits = bits - header.integer("BitsStored", bits)
    if not 0 <= unused_bits < bits:
        raise InputError(header.label, "it is damaged: its BitsStored does not fit its BitsAllocated. Export it again.")
    return _Pixels(
        header.path,
        header.label,
        plane.number,
        header.pixel_offset if bits in (8, 16, 32) else None,
        f"<{'i' if header.integer('PixelRepresentation') else 'u'}{bits // 8}",
        unused_bits,
        plane.slope,
        plane.intercept,
        plane.mappings,
    )


def arrange(planes: list[Plane], source: str) -> tuple[Grid, list[list[Plane]]]:
    """The grid, and the planes as [frame][slice]."""
    for plane in planes:
        if (len(plane.position), len(plane.orientation), len(plane.spacing)) != (3, 6, 2):
            raise InputError(
                plane.header.label, "it lacks its position, orientation or pixel spacing. Export it again."
            )
    layouts = {(*p.orientation, *p.spacing, *p.header.plane_shape) for p in planes}
    if np.ptp(np.array(list(layouts), float), axis=0).max() > 1e-3:
        raise InputError(source, "its slices differ in size or orientation. Export the one series again, by itself.")
    first = planes[0]
    row, column = np.array(first.orientation, float).reshape(2, 3)
    positions = np.array([plane.position for plane in planes], float)
    depth = positions @ np.cross(row, column)
    order = np.argsort(depth, kind="stable")
    groups = np.split(order, np.flatnonzero(np.diff(depth[order]) > _SAME_PLACE_MM) + 1)
    if len(groups) < 2:
        raise InputError(source, "it holds a single slice, so the series is incomplete. Copy all of its files.")
    slices = _in_time_order([[planes[index] for index in group] for group in groups], source)
    places = positions[[group[0] for group in groups]]
    _check_complete(slices, depth[[group[0] for group in groups]], source)
    step = (places[-1] - places[0]) / (len(places) - 1)
    expected = places[0] + np.outer(np.repeat(np.arange(len(groups)), list(map(len, groups))), step)
    if np.linalg.norm(positions[order] - expected, axis=1).max() > 0.5 * np.linalg.norm(step):
        raise InputError(source, "its slices do not lie evenly along one line. Export it on a regular grid.")
    affine = np.eye(4)
    affine[:3] = np.column_stack([row * first.spacing[1], column * first.spacing[0], step, places[0]])
    grid = Grid.checked(source, (len(slices), *first.header.plane_shape), LPS @ affine)
    return grid, [list(frame) for frame in zip(*slices, strict=True)]


def _in_time_order(slices: list[list[Plane]], source: str) -> list[list[Plane]]:
    """Sort each position's planes by the first clock that tells them apart, and drop true copies."""
    result = []
    for group in slices:
        distinct: dict[object, Plane] = {}
        for plane in group:
            twin = distinct.setdefault((plane.acquired, plane.reference_time, plane.temporal_index), plane)
            if twin is not plane and not _same_values(twin, plane):
                raise InputError(
                    source,
                    f"{twin.header.label} and {plane.header.label} lie at one place with the same or no "
                    "acquisition time, so the frames' timing and order are unknown. "
                    "Export one series with its frame times.",
                )
        kept = list(distinct.values())
        for clock in ("acquired", "reference_time", "temporal_index"):
            if len({getattr(plane, clock) for plane in kept} - {None}) == len(kept):
                kept.sort(key=lambda plane: getattr(plane, clock))
                break
        else:
            if len(kept) > 1:
                raise InputError(
                    source, "some slices lack their frame's time, so their order is unknown. Export it again."
                )
        result.append(kept)
    return result


def _same_values(a: Plane, b: Plane) -> bool:
    if a.acquired is None and a.reference_time is None:
        return False
    first, second = DicomVoxels.of([[a], [b]], a.header.plane_shape).read()
    return np.array_equal(first, second)


def _check_complete(slices: list[list[Plane]], depth: Array, source: str) -> None:
    frames = max(Counter(map(len, slices)))
    if frames > MOST_FRAMES:
        raise InputError(source, f"it has more than the limit of {MOST_FRAMES} frames. Export fewer.")
    for group, place in zip(slices, depth, strict=True):
        if len(group) != frames:
            raise InputError(
                source,
                f"slices are missing: the one at {place:g} mm has {len(group)} of {frames} frames. "
                "Copy the whole series again.",
            )
    steps = np.diff(depth)
    if steps.max() > steps.min() * (1 + 2 * _JITTER):
        raise InputError(
            source,
            f"slices are missing: there is a gap of {steps.max():g} mm after {depth[np.argmax(steps)]:g} mm, where "
            "the step "
            f"is {steps.min():g} mm. Copy the whole series again.",
        )
