"""Volumes as stacks of slices in three planes, each stack one PNG that a slider steps through."""

import base64
import io
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Self

import numpy as np
from PIL import Image

from tracermap.imaging.grid import Array
from tracermap.imaging.regions import Region
from tracermap.kinetics.core.contract import Quantity
from tracermap.kinetics.core.status import Status
from tracermap.pipelines.report.charts import COLOURS
from tracermap.pipelines.results.maps import MAP_LEVELS, SCAN_LEVELS, Map, Shades, View
from tracermap.pipelines.results.text import short

_RAMPS = {
    "inferno": "050417 290b55 57106e 84206b ae305c d44842 f06f20 fc9f07 f7d340 fcffa4",
    "viridis": "471063 46337f 3b528b 2e6f8e 23888e 1fa187 3bbb75 73d056 b8de29 fde725",
}
"""Evenly spaced colours of the scales by van der Walt, Smith and Firing (CC0)."""
_OUTLINES = ("#ffffff", "#22e0ff")
_PLANES = {"axial": (2, "RL"), "coronal": (1, "RL"), "sagittal": (0, "AP")}
"""The RAS axis that each plane cuts, and what lies at its left and right, as radiologists view it."""


@dataclass(frozen=True)
class Plane:
    name: str
    sides: str
    picture: str
    count: int
    aspect: float


@dataclass(frozen=True)
class Viewer:
    title: str
    planes: list[Plane]
    ramp: list[str] = field(default_factory=list)
    ticks: list[str] = field(default_factory=list)
    key: list[tuple[str, str]] = field(default_factory=list)


@dataclass(frozen=True)
class Slicer:
    """Cuts any volume of a view into slices, with outlines drawn on them."""

    view: View
    outlines: Mapping[str, Array]
    """Label maps of the view's voxels, by what they outline."""

    @classmethod
    def outlining(cls, view: View, regions: Mapping[str, Sequence[Region]]) -> Self:
        return cls(view, {name: _labels(each, view) for name, each in regions.items() if each})

    def map(self, layer: Map, slices: int = 16, colours: str = "inferno") -> Viewer:
        return self.shaded(layer.quantity, Shades.of_map(layer, self.view), slices, colours)

    def shaded(self, quantity: Quantity, shades: Shades, slices: int = 16, colours: str = "inferno") -> Viewer:
        ramp, (low, high) = _ramp(colours), shades.window
        units = "" if quantity.units == "1" else f" ({quantity.units.replace('^3', '³').replace('*', '·')})"
        ticks = [short(float(f"{tick:.3g}")) for tick in np.linspace(high, low, 3)]
        planes = self._planes(shades.codes, ["#000000", *ramp], slices)
        return Viewer(quantity.title + units, planes, ramp[::7], ticks, self._key)

    def classes(self, layer: Map, names: Mapping[int, str]) -> Viewer:
        values = self.view.thinned(layer.voxels)
        present = [code for code in names if (values == code).any()][: len(COLOURS)]
        codes = np.select([values == code for code in present] or [values < 0], range(1, max(len(present), 1) + 1), 0)
        key = [(names[code], colour) for code, colour in zip(present, COLOURS, strict=False)]
        return Viewer(layer.quantity.title, self._planes(codes, ["#000000", *COLOURS], 12), key=key + self._key)

    def statuses(self, layer: Map) -> Viewer:
        return self.classes(layer, {status: status.text for status in Status if status != Status.OUTSIDE_MASK})

    def overlay(self, title: str, first: Shades, later: Shades, slices: int) -> Viewer:
        """A later scan in green over the first in magenta. Where they agree the picture is grey."""
        levels = np.linspace(0, 255, SCAN_LEVELS).astype(int)
        palette = [f"#{a:02x}{b:02x}{a:02x}" for a in levels for b in levels]
        key = [("first scan", "#ff00ff"), ("this scan", "#00ff00"), *self._key]
        return Viewer(title, self._planes(SCAN_LEVELS * first.codes + later.codes, palette, slices), key=key)

    @property
    def _key(self) -> list[tuple[str, str]]:
        return [(f"{name} outline", colour) for name, colour in zip(self.outlines, _OUTLINES, strict=False)]

    @cached_property
    def orientation(self) -> Array:
        from nibabel.orientations import io_orientation

        return np.asarray(io_orientation(self.view.grid.affine)[::-1].astype(int))

    @property
    def extent(self) -> Array:
        """The view's size in millimetres, along right, anterior and superior."""
        sizes = np.array([span.stop - span.start for span in self.view.box]) * self.view.grid.spacing
        return np.asarray(sizes[np.argsort(self.orientation[:, 0])])

    def _stack(self, volume: Array, axis: int, most: int) -> Array:
        """(slices, rows, columns), with superior or anterior at the top, and right or anterior at the left."""
        ras = np.flip(volume, tuple(np.flatnonzero(self.orientation[:, 1] < 0).tolist())).transpose(
            np.argsort(self.orientation[:, 0])
        )
        count = min(most | 1, ras.shape[axis])  # odd, so that every map opens on the same middle slice
        chosen = ((np.arange(count) + 0.5) * ras.shape[axis] / count).astype(int)
        return np.asarray(np.moveaxis(ras, axis, 0)[chosen, ::-1, ::-1].transpose(0, 2, 1))

    def _planes(self, codes: Array, palette: list[str], most: int) -> list[Plane]:
        planes = []
        for name, (axis, sides) in _PLANES.items():
            # Outlines are drawn at twice the resolution, so that they hide little.
            stack = self._stack(codes.astype(np.uint8), axis, most).repeat(2, 1).repeat(2, 2)
            for number, labels in enumerate(self.outlines.values()):
                drawn = self._stack(labels, axis, most).repeat(2, 1).repeat(2, 2)
                stack[(drawn != np.roll(drawn, 1, 1)) | (drawn != np.roll(drawn, 1, 2))] = len(palette) + number
            picture, data = Image.fromarray(stack.reshape(-1, stack.shape[2])), io.BytesIO()
            picture.putpalette(bytes.fromhex("".join([*palette, *_OUTLINES]).replace("#", "")))
            picture.save(data, "PNG", compress_level=4)
            width, height = np.delete(self.extent, axis)
            planes.append(Plane(name, sides, base64.b64encode(data.getvalue()).decode(), len(stack), width / height))
        return planes


def _ramp(name: str) -> list[str]:
    anchors = np.frombuffer(bytes.fromhex(_RAMPS[name]), np.uint8).reshape(-1, 3)
    places = np.linspace(0, len(anchors) - 1, MAP_LEVELS)
    colours = np.column_stack([np.interp(places, np.arange(len(anchors)), channel) for channel in anchors.T])
    return [f"#{colour.tobytes().hex()}" for colour in colours.round().astype(np.uint8)]


def _labels(regions: Sequence[Region], view: View) -> Array:
    """Small regions are painted last, so that they stay visible within large ones."""
    indices = view.indices
    labels = np.zeros([len(each) for each in indices], np.uint16)
    for number, region in enumerate(sorted(regions, key=lambda region: -region.inside.size), start=1):
        box = tuple(
            slice(*np.searchsorted(each, [b.start, b.stop])) for each, b in zip(indices, region.box, strict=True)
        )
        own = [each[part] - b.start for each, part, b in zip(indices, box, region.box, strict=True)]
        labels[box][region.inside[np.ix_(*own)]] = number
    return labels
