"""Volumes as stacks of slices in three planes, each stack one PNG that a slider steps through."""

import base64
import io
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from PIL import Image

from tracermap.imaging.grid import Array, Grid
from tracermap.imaging.regions import Region
from tracermap.imaging.voxels import Voxels
from tracermap.pipelines.report.charts import COLOURS
from tracermap.pipelines.result import Map, short

_LONGEST_SIDE = 112
_LEVELS = 64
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


class Slicer:
    """Cuts any volume on one grid to the same box, thinned so that even a total-body image stays small."""

    def __init__(self, grid: Grid, shown: Region, outlines: Sequence[tuple[str, Sequence[Region]]] = ()) -> None:
        from nibabel.orientations import io_orientation

        spans = [range(max(b.start - 3, 0), min(b.stop + 3, n)) for b, n in zip(shown.box, grid.shape, strict=True)]
        self.indices = [np.unique(np.linspace(s[0], s[-1], _LONGEST_SIDE).round().astype(int)) for s in spans]
        self.orientation = io_orientation(grid.affine)[::-1].astype(int)
        self.extent = (np.array([len(span) for span in spans]) * grid.spacing)[np.argsort(self.orientation[:, 0])]
        self.outlines = [(name, self._labels(regions)) for name, regions in outlines if regions]

    def map(self, layer: Map, slices: int = 16, colours: str = "inferno") -> Viewer:
        from matplotlib import colormaps
        from matplotlib.colors import to_hex

        low, high = layer.window
        values = self._thinned(layer.voxels, 0)
        codes = np.where(np.isfinite(values), 1 + np.clip((values - low) / (high - low), 0, 1) * (_LEVELS - 1), 0)
        ramp = [to_hex(tuple(colour)) for colour in colormaps[colours](np.linspace(0.04, 1, _LEVELS))]
        units = "" if layer.quantity.units == "1" else f" ({layer.quantity.units.replace('^3', '³').replace('*', '·')})"
        ticks = [short(float(f"{tick:.3g}")) for tick in np.linspace(high, low, 3)]
        return Viewer(
            layer.quantity.title + units, self._planes(codes, ["#000000", *ramp], slices), ramp[::7], ticks, self._key
        )

    def classes(self, layer: Map, names: dict[int, str]) -> Viewer:
        values = self._thinned(layer.voxels, 0)
        present = [code for code in names if (values == code).any()][: len(COLOURS)]
        codes = np.select([values == code for code in present] or [values < 0], range(1, max(len(present), 1) + 1), 0)
        key = [(names[code], colour) for code, colour in zip(present, COLOURS, strict=False)]
        return Viewer(layer.quantity.title, self._planes(codes, ["#000000", *COLOURS], 12), key=key + self._key)

    def overlay(self, title: str, voxels: Voxels, frame: int, slices: int) -> Viewer:
        """A frame in green over the first in magenta. Where they agree the picture is grey."""

        def shade(index: int) -> Array:
            root = np.sqrt(np.maximum(np.nan_to_num(self._thinned(voxels, index)), 0))
            return np.asarray(np.minimum(root / (np.percentile(root, 99.8) or 1) * 12, 11).astype(int))

        palette = [f"#{23 * a:02x}{23 * b:02x}{23 * a:02x}" for a in range(12) for b in range(12)]
        key = [("first scan", "#ff00ff"), ("this scan", "#00ff00"), *self._key]
        return Viewer(title, self._planes(12 * shade(0) + shade(frame), palette, slices), key=key)

    @property
    def _key(self) -> list[tuple[str, str]]:
        return [(f"{name} outline", colour) for (name, _), colour in zip(self.outlines, _OUTLINES, strict=False)]

    def _thinned(self, voxels: Voxels, frame: int) -> Array:
        z, y, x = self.indices
        parts = [
            (slices, z[(z >= slices.start) & (z < slices.stop)] - slices.start) for slices in voxels.piece_slices()
        ]
        return np.concatenate([voxels.read_frame(frame, s)[np.ix_(own, y, x)] for s, own in parts if len(own)])

    def _labels(self, regions: Sequence[Region]) -> Array:
        labels = np.zeros([len(each) for each in self.indices], np.uint16)
        for number, region in enumerate(sorted(regions, key=lambda region: -region.inside.size), start=1):
            box = tuple(
                slice(*np.searchsorted(each, [b.start, b.stop]))
                for each, b in zip(self.indices, region.box, strict=True)
            )
            own = [each[part] - b.start for each, part, b in zip(self.indices, box, region.box, strict=True)]
            labels[box][region.inside[np.ix_(*own)]] = number
        return labels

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
            for number, (_, labels) in enumerate(self.outlines):
                drawn = self._stack(labels, axis, most).repeat(2, 1).repeat(2, 2)
                stack[(drawn != np.roll(drawn, 1, 1)) | (drawn != np.roll(drawn, 1, 2))] = len(palette) + number
            picture, data = Image.fromarray(stack.reshape(-1, stack.shape[2])), io.BytesIO()
            picture.putpalette(bytes.fromhex("".join([*palette, *_OUTLINES]).replace("#", "")))
            picture.save(data, "PNG", compress_level=4)
            width, height = np.delete(self.extent, axis)
            planes.append(Plane(name, sides, base64.b64encode(data.getvalue()).decode(), len(stack), width / height))
        return planes
