"""Named sets of voxels on an image's grid. Regions may overlap."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase

import numpy as np

from tracermap.imaging.errors import InputError
from tracermap.imaging.grid import Array, Grid
from tracermap.imaging.resample import resample

MOST_REGIONS = 5000


@dataclass(frozen=True)
class Region:
    name: str
    label: int
    box: tuple[slice, ...]
    inside: Array
    """True for the region's voxels within its box."""

    @classmethod
    def of(cls, name: str, label: int, mask: Array, origin: Sequence[int] = (0, 0, 0)) -> "Region":
        box = box_of(mask)
        return cls(
            name,
            label,
            tuple(slice(b.start + o, b.stop + o) for b, o in zip(box, origin, strict=True)),
            mask[box].copy(),
        )

    @classmethod
    def resampled(cls, name: str, label: int, mask: Array, source: Grid, target: Grid) -> "Region":
        box = target.box_around(source.corners, 2 + int(max(source.spacing) / min(target.spacing))) if mask.size else ()
        part = target.crop(box)
        if not mask.any() or not part.size:
            return cls.of(name, label, np.zeros((1, 1, 1), bool))
        return cls.of(name, label, resample(mask.astype(np.uint8), source, part, 0, 0) > 0, [b.start for b in box])

    def within(self, box: tuple[slice, ...]) -> "Region":
        """Its part inside a box of its grid, on the grid cropped to that box."""
        shared = common_box(self.box, box)
        inside = self.inside[relative(shared, self.box)]
        origin = [span.start for span in relative(shared, box)] if inside.any() else [0, 0, 0]
        return Region.of(self.name, self.label, inside, origin)

    def reaches_the_edge(self, shape: tuple[int, ...]) -> bool:
        return self.size > 0 and any(span.start == 0 or span.stop == n for span, n in zip(self.box, shape, strict=True))

    @property
    def centre(self) -> Array:
        """As (z, y, x) indices."""
        return np.asarray(np.argwhere(self.inside).mean(axis=0) + [span.start for span in self.box])

    @property
    def size(self) -> int:
        return int(np.count_nonzero(self.inside))

    def values(self, slab: Array, first: int = 0) -> Array:
        """The region's part of values (..., z, y, x) whose slices start at `first`, as (..., voxels)."""
        boxed, inside = self._within(slab, first)
        return np.asarray(boxed[..., inside])

    def sums(self, slab: Array, first: int = 0) -> tuple[Array, Array | int]:
        """For each frame of a slab (frames, z, y, x), the sum of the region's finite values and their number."""
        boxed, inside = self._within(slab, first)
        total = np.einsum("tzyx,zyx->tzy", boxed, inside.astype(np.float32)).sum(axis=(1, 2), dtype=float)
        if np.isfinite(total).all():
            return total, int(np.count_nonzero(inside))
        counted = np.isfinite(boxed) & inside
        return np.where(counted, boxed, 0).sum(axis=(1, 2, 3), dtype=float), np.count_nonzero(counted, axis=(1, 2, 3))

    def _within(self, slab: Array, first: int) -> tuple[Array, Array]:
        z = self.box[0]
        low = max(z.start, first)
        high = max(min(z.stop, first + slab.shape[-3]), low)
        boxed = slab[..., low - first : high - first, self.box[1], self.box[2]]
        return boxed, self.inside[low - z.start : high - z.start]


def box_of(mask: Array) -> tuple[slice, ...]:
    """The smallest box that holds a mask's true voxels."""
    plane = np.asarray(mask.any(axis=0))
    spans = map(np.flatnonzero, (mask.any(axis=(1, 2)), plane.any(axis=1), plane.any(axis=0)))
    return tuple(slice(int(span[0]), int(span[-1]) + 1) if len(span) else slice(0, 0) for span in spans)


def common_box(one: tuple[slice, ...], other: tuple[slice, ...]) -> tuple[slice, ...]:
    """What two boxes share. It may be empty."""
    starts = [max(a.start, b.start) for a, b in zip(one, other, strict=True)]
    return tuple(slice(first, max(min(a.stop, b.stop), first)) for first, a, b in zip(starts, one, other, strict=True))


def enclosing_box(boxes: Iterable[tuple[slice, ...]]) -> tuple[slice, ...]:
    sides = zip(*boxes, strict=True)
    return tuple(slice(min(span.start for span in spans), max(span.stop for span in spans)) for spans in sides)


def relative(box: tuple[slice, ...], outer: tuple[slice, ...]) -> tuple[slice, ...]:
    """A box as it lies within another."""
    return tuple(slice(span.start - at.start, span.stop - at.start) for span, at in zip(box, outer, strict=True))


def grown(box: tuple[slice, ...], margin: int | Array, shape: tuple[int, ...]) -> tuple[slice, ...]:
    """A box with a margin of voxels, one for all axes or one for each, as far as the image reaches."""
    sides = zip(box, np.broadcast_to(margin, 3).tolist(), shape, strict=True)
    return tuple(slice(max(span.start - more, 0), min(span.stop + more, n)) for span, more, n in sides)


def union(regions: Sequence[Region], shape: tuple[int, ...]) -> Array:
    mask = np.zeros(shape, bool)
    for region in regions:
        mask[region.box] |= region.inside
    return mask


def joined(regions: Sequence[Region], name: str) -> Region:
    """All their voxels as one region, with the first one's label."""
    filled = [region for region in regions if region.inside.size]
    if len(filled) < 2:
        return replace([*filled, *regions][0], name=name, label=regions[0].label)
    box = enclosing_box(region.box for region in filled)
    inside = np.zeros([span.stop - span.start for span in box], bool)
    for region in filled:
        inside[relative(region.box, box)] |= region.inside
    return Region(name, regions[0].label, box, inside)


def choose(regions: Sequence[Region], wanted: str, source: object, listed: Sequence[str] = ()) -> list[Region]:
    """Every region that a choice names, once. `listed` are the names to offer, if not those of all the regions."""
    chosen = (region for _, members in _choices(regions, wanted, source, listed) for region in members)
    return list({id(region): region for region in chosen}.values())


def compose(regions: Sequence[Region], wanted: str | None, source: object) -> list[Region]:
    """The chosen regions, or all. A composite's members become one region, and so do those that share a name."""
    named: dict[str, list[Region]] = {}
    for name, members in _choices(regions, wanted, source) if wanted else [("", list(regions))]:
        for region in members:
            named.setdefault(name or region.name, []).append(region)
    return [joined(members, name) for name, members in named.items()]


def _choices(
    regions: Sequence[Region], wanted: str, source: object, listed: Sequence[str] = ()
) -> list[tuple[str, list[Region]]]:
    """From `liver,frontal=1003+1028`: each choice's regions, with the name that makes them one, if it has one."""

    def members(text: str) -> list[Region]:
        # Names may hold any sign, as FreeSurfer's ctx_lh_G+S_subcentral does, so the longest that fits is taken.
        words = text.split("+")
        for count in range(len(words), 0, -1):
            if found := _matching(regions, "+".join(words[:count]).strip()):
                return found + (members("+".join(words[count:])) if words[count:] else [])
        names = list(dict.fromkeys(listed or [region.name for region in regions]))
        offered = ", ".join(names[:40]) + ", …" * (len(names) > 40)
        raise InputError(source, f"it has no region {words[0].strip()!r}. Choose from: {offered}.")

    def choice(text: str) -> tuple[str, list[Region]]:
        if found := _matching(regions, text):
            return "", found
        name, _, terms = text.rpartition("=")
        return name.strip() or text, members(terms)

    is_one_name = any(region.name.lower() == wanted.lower() for region in regions)
    return [choice(text) for text in ([wanted] if is_one_name else map(str.strip, wanted.split(",")))]


def _matching(regions: Sequence[Region], word: str) -> list[Region]:
    """By name, in any letter case; by label; by a range of labels; or by a name in which * stands for any text."""
    found = [region for region in regions if region.name == word]
    found = found or [region for region in regions if word.lower() in (region.name.lower(), str(region.label))]
    if not found and (span := re.fullmatch(r"(\d{1,9})-(\d{1,9})", word)):
        return [region for region in regions if int(span[1]) <= region.label <= int(span[2])]
    if not found and "*" in word:
        return [region for region in regions if fnmatchcase(region.name.lower(), word.lower())]
    return found
