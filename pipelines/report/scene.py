"""A result's maps, backdrops and regions on one lattice, from which the pictures and the viewer are both made."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import combinations
from typing import NamedTuple, Self

import numpy as np

from tracermap.dosimetry.time_activity.exponentials import CurveClass
from tracermap.imaging.grid import Array, Grid
from tracermap.imaging.regions import Region, enclosing_box
from tracermap.kinetics.core.status import Status
from tracermap.pipelines.report.numbers import number, titled, unit_text
from tracermap.pipelines.results.maps import Map, View
from tracermap.pipelines.results.preview import Backdrop, Lattice, Preview

_CLASSES = {
    "status": {int(each): each.text for each in Status if each != Status.OUTSIDE_MASK},
    "model": {int(each): each.name.lower() for each in CurveClass},
}
_USUAL_VOXELS, _USUAL_BYTES, _MOST_BYTES = 128**3, 9e6, 26e6
"""An image up to the first size gets the second for its maps, and a larger one the third. Text takes a third more."""
_MOST_CELLS = 5e6
_FINE, _COARSE = (13, 8), (10, 6)
"""The bits of mantissa that an estimate and a deviation keep. The second pair is tried before any voxel is left out."""
_BITS_BESIDE = 4.5
"""What sign, exponent and packing take of each compressed value."""
_WHOLE_BODY_MM = 280
_MOST_OUTLINED = 20


@dataclass(frozen=True)
class Layer:
    name: str
    title: str
    units: str
    values: Array
    window: tuple[float, float]
    extremes: tuple[float, float]
    """Of the whole map, also where the lattice leaves voxels out."""
    bits: int
    classes: Mapping[int, str] = field(default_factory=dict)
    """For a map of codes, those that it holds."""
    multiple_of: tuple[str, float] | None = None
    """Another map, and the factor that makes it this one."""

    @property
    def heading(self) -> str:
        return titled(self.title, self.units)

    @property
    def scale(self) -> str:
        return "viridis" if self.name.endswith("_sd") else "inferno"

    @property
    def saturated(self) -> tuple[bool, bool]:
        """Whether there are values below the window, and above it."""
        slack = 1e-3 * (self.window[1] - self.window[0])
        return self.extremes[0] < self.window[0] - slack, self.extremes[1] > self.window[1] + slack

    @property
    def saturation(self) -> str:
        ends = zip(self.saturated, ("down to", "up to"), self.extremes, strict=True)
        beyond = [f"{way} {number(value)} {self.units}".strip() for is_beyond, way, value in ends if is_beyond]
        return f"The scale saturates: values go {' and '.join(beyond)}." if beyond and not self.classes else ""


@dataclass(frozen=True)
class Scene:
    grid: Grid
    lattice: Lattice
    layers: dict[str, Layer]
    """The main map is the first."""
    regions: Sequence[Region]
    preview: Preview
    is_whole_body: bool

    @classmethod
    def of(
        cls,
        view: View,
        maps: Mapping[str, Map],
        leading: Sequence[str],
        regions: Sequence[Region],
        preview: Preview | None,
        *,
        is_therapy: bool = False,
    ) -> Self:
        """The maps that `leading` names come first, each with its deviation."""

        def place(name: str) -> tuple[bool, int, str]:
            base = name.removesuffix("_sd")
            return name in _CLASSES, leading.index(base) if base in leading else len(leading), name

        names = sorted(maps, key=place)
        box = enclosing_box([view.box, *(region.box for region in regions if region.size)])
        totals = {name: _totals(maps[name]) for name in names}
        multiples = _multiples(totals)
        lattice, bits = _affordable(box, view.grid, {n: totals[n].stored for n in names if n not in multiples})
        layers = {
            name: replace(_layer(maps[name], lattice, totals[name][:2], bits), multiple_of=multiples.get(name))
            for name in names
        }
        longest = float(np.max(np.multiply(lattice.shape, lattice.step) * view.grid.spacing))
        return cls(view.grid, lattice, layers, regions, preview or Preview(), is_therapy or longest > _WHOLE_BODY_MM)

    @property
    def main(self) -> Layer:
        return next(iter(self.layers.values()))

    @property
    def is_outlined(self) -> bool:
        """The outlines of a whole atlas would hide the map."""
        return 0 < len(self.regions) <= _MOST_OUTLINED

    @cached_property
    def axes(self) -> list[tuple[int, bool]]:
        """For right, anterior and superior: the array's axis that lies nearest, and whether it runs that way."""
        from nibabel.orientations import io_orientation

        found = io_orientation(self.grid.affine)[::-1]
        return [(int(axis), bool(found[axis, 1] > 0)) for axis in np.argsort(found[:, 0])]

    @property
    def extent(self) -> Array:
        """In millimetres, along the array's axes."""
        return np.asarray(np.multiply(self.lattice.shape, self.lattice.step) * self.grid.spacing)

    @cached_property
    def labels(self) -> tuple[Array, list[list[int]]]:
        """A number for each cell, and for each number the regions that the cell lies in, since they may overlap."""
        labels, members = np.zeros(self.lattice.shape, np.int32), [list[int]()]
        for index, region in enumerate(self.regions):
            box, inside = self._on_lattice(region)
            earlier = labels[box][inside]
            present, renumbered = np.flatnonzero(np.bincount(earlier)), np.zeros(len(members), np.int32)
            renumbered[present] = len(members) + np.arange(len(present))
            labels[box][inside] = renumbered[earlier]
            members += [[*members[label], index] for label in present.tolist()]
        return labels, members

    def centre_of(self, region: Region) -> list[int] | None:
        """The region's own cell that is nearest to its middle, which a bent or paired organ does not hold."""
        if not region.size:
            return None
        box, inside = self._on_lattice(region)
        if not inside.any():
            return [int(n) for n in (region.centre - self.lattice.start) // self.lattice.step]
        return [int(cell + span.start) for cell, span in zip(_innermost(inside), box, strict=True)]

    @cached_property
    def start(self) -> list[int]:
        """The cell that the planes open on: a body's hottest sound fit, or the middle of what has a value."""
        values = self.main.values
        if self.is_whole_body and np.any(values > 0):
            from scipy.ndimage import uniform_filter

            is_sound = self.layers["status"].values == Status.FITTED if "status" in self.layers else True
            hot = uniform_filter(np.clip(np.nan_to_num(values), 0, 2 * self.main.window[1]) * (0.01 + is_sound), 3)
            return [int(cell) for cell in np.unravel_index(np.argmax(hot), hot.shape)]
        known = np.isfinite(values)
        return _innermost(known) if known.any() else [n // 2 for n in values.shape]

    def codes_of(self, backdrop: Backdrop) -> Array:
        """On this lattice."""
        own = backdrop.lattice
        cells = [(v - first) // step for v, first, step in zip(self.lattice.indices, own.start, own.step, strict=True)]
        codes = np.pad(backdrop.codes, 1)
        for axis, each in enumerate(cells):
            codes = codes.take(each + 1, axis, mode="clip")
        return codes

    def mask_of(self, region: Region) -> Array:
        mask, (box, inside) = np.zeros(self.lattice.shape, bool), self._on_lattice(region)
        mask[box] = inside
        return mask

    def _on_lattice(self, region: Region) -> tuple[tuple[slice, ...], Array]:
        pairs = list(zip(self.lattice.indices, region.box, strict=True))
        box = tuple(slice(*np.searchsorted(each, [span.start, span.stop]).tolist()) for each, span in pairs)
        return box, region.inside[
            np.ix_(*(each[own] - span.start for (each, span), own in zip(pairs, box, strict=True)))
        ]


def _innermost(inside: Array) -> list[int]:
    """Of the cells near the middle, one that has neighbours all around, if there is any."""
    core = np.pad(inside, 1)
    core = core[1:-1, 1:-1, 1:-1] & np.all(
        [np.roll(core, way, axis)[1:-1, 1:-1, 1:-1] for axis in range(3) for way in (-1, 1)], axis=0
    )
    flat = np.flatnonzero(core if core.any() else inside)
    cells = np.transpose(np.unravel_index(flat[:: 2 * (len(flat) // 40_000) + 1], inside.shape))
    return list(cells[np.argmin(np.square(cells - cells.mean(axis=0)).sum(axis=1))].tolist())


class _Totals(NamedTuple):
    low: float
    high: float
    total: float
    stored: int
    """How many values take room."""


def _totals(layer: Map) -> _Totals:
    low, high, total, stored = np.inf, -np.inf, 0.0, 0
    for *_, values in layer.voxels.pieces():
        if len(known := values[np.isfinite(values)]):
            low, high = min(low, float(known.min())), max(high, float(known.max()))
            total, stored = total + float(known.sum(dtype=float)), stored + int(np.count_nonzero(known))
    return _Totals(low, high, total, stored) if low <= high else _Totals(0.0, 0.0, 0.0, 0)


def _multiples(totals: Mapping[str, _Totals]) -> dict[str, tuple[str, float]]:
    """The maps that are an earlier one times a constant, as TIA is of TIAc and DVR of DV. They take no room."""
    found: dict[str, tuple[str, float]] = {}
    for (first, one), (second, other) in combinations(totals.items(), 2):
        is_new = not {first, second} & {*found, *_CLASSES}
        if is_new and one.high > max(one.low, 0) and one.stored == other.stored:
            factor = other.high / one.high
            if np.allclose(np.multiply(one[:3], factor), other[:3], rtol=1e-6, atol=0):
                found[second] = first, factor
    return found


def _affordable(box: tuple[slice, ...], grid: Grid, counts: Mapping[str, int]) -> tuple[Lattice, tuple[int, int]]:
    """Every voxel if the page has room, with fewer digits if that makes room, and otherwise every so many."""
    room = _USUAL_BYTES if grid.size <= _USUAL_VOXELS else _MOST_BYTES

    def needed(bits: tuple[int, int]) -> float:
        own = {name: 1 if name in _CLASSES else bits[name.endswith("_sd")] + _BITS_BESIDE for name in counts}
        return max(sum(counts[name] * own[name] for name in counts) / 8, 1)

    cells = grid.crop(box).size
    lattice = Lattice.over(box, grid.spacing, min(cells * room / needed(_COARSE), _MOST_CELLS))
    return lattice, _FINE if needed(_FINE) / np.prod(lattice.step) <= room else _COARSE


def _layer(layer: Map, lattice: Lattice, extremes: tuple[float, float], bits: tuple[int, int]) -> Layer:
    name, title, values = layer.quantity.name, layer.quantity.title, lattice.sample(layer.voxels)
    if name in _CLASSES:
        counts = np.bincount(np.clip(np.nan_to_num(values), 0, 255).astype(np.uint8).ravel(), minlength=256)
        present = {code: text for code, text in _CLASSES[name].items() if counts[code]}
        return Layer(name, title, "", values, (0, 1), (0, 1), 7, present or dict([*_CLASSES[name].items()][:1]))
    window = (float(f"{layer.window[0]:.2g}"), float(f"{layer.window[1]:.2g}"))
    window = window if window[0] < window[1] else layer.window
    return Layer(name, title, unit_text(layer.quantity.units), values, window, extremes, bits[name.endswith("_sd")])
