"""Still pictures of a scene, for print, for a notebook, and for a browser that runs no scripts."""

import base64
import io
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np
from PIL import Image

from tracermap.imaging.grid import Array
from tracermap.imaging.regions import Region
from tracermap.pipelines.report.charts import ticks_between
from tracermap.pipelines.report.colours import COLOURS, channels, ramp
from tracermap.pipelines.report.numbers import tick_text
from tracermap.pipelines.report.scene import Layer, Scene
from tracermap.pipelines.results.preview import BRIGHTEST, Backdrop

PLANES = {"axial": (2, 0, 1), "coronal": (1, 0, 2), "sagittal": (0, 1, 2)}
"""Of right, anterior and superior: the one that each plane cuts, the one across it, and the one down it. As
radiologists view them, these last two run from right, anterior or superior to the opposite side."""
_SIDES = ("RL", "AP", "SI")
_LEVELS, _MOSAIC, _TALLEST_PIXELS = 96, 7, 420
_OUTLINE, _MARK = "#ffffff", "#22e0ff"
_OVERLAY_LEVELS = 15
_CONTOURS = (0.25, 0.6)


@dataclass(frozen=True)
class Plane:
    name: str
    sides: str
    png: str
    width_mm: float
    height_mm: float


@dataclass(frozen=True)
class Bar:
    png: str
    ticks: list[tuple[float, str]]
    """Each one's place, from 0 at the low end to 1, and its text."""
    saturated: tuple[bool, bool]
    ends: tuple[str, str]


@dataclass(frozen=True)
class Picture:
    title: str
    rows: list[list[Plane]]
    note: str = ""
    bar: Bar | None = None
    key: list[tuple[str, str]] = field(default_factory=list)

    def width_limit(self, row: list[Plane]) -> int:
        """In pixels. It keeps a tall body on one screen and one page."""
        return round(_TALLEST_PIXELS * sum(plane.width_mm for plane in row) / max(plane.height_mm for plane in row))


Cut = Callable[[Array], Array]
"""From a volume on the lattice to one of its planes, as it is seen."""


def map_picture(scene: Scene, layer: Layer, *, in_full: bool = False) -> Picture:
    """Three planes through where the viewer opens. `in_full` adds outlines, a projection and more slices."""
    backdrop = scene.codes_of(scene.preview.backdrops[0]) if scene.preview.backdrops else None
    key = [(text, COLOURS[n % len(COLOURS)]) for n, text in enumerate(layer.classes.values())]
    colours = channels("".join(colour for _, colour in key)) if key else ramp(layer.scale, _LEVELS)
    palette = np.concatenate([ramp("grey", BRIGHTEST + 1), colours])
    labels = scene.labels[0] if in_full and scene.is_outlined else None

    def drawn(name: str, plane: str, cut: Cut, *, is_plain: bool = False) -> Plane:
        codes = _map_codes(layer, cut(layer.values))
        codes = np.where(codes < 0, 0 if backdrop is None or is_plain else cut(backdrop), BRIGHTEST + 1 + codes)
        return _plane(scene, name, plane, codes, palette, None if labels is None or is_plain else cut(labels))

    rows = [[drawn(plane, plane, _cut(scene, plane, scene.start)) for plane in PLANES]]
    if in_full and scene.is_whole_body:
        rows[0].append(drawn("maximum", "coronal", _cut(scene, "coronal", None), is_plain=True))
    if in_full and (count := scene.lattice.shape[scene.axes[2][0]]) > _MOSAIC:
        levels = ((np.arange(_MOSAIC) + 0.5) * count / _MOSAIC).astype(int).tolist()[:: 1 if scene.axes[2][1] else -1]
        rows.append([drawn("", "axial", _cut(scene, "axial", [level] * 3)) for level in levels])
    key += [("regions", _OUTLINE)] * (labels is not None)
    return Picture(layer.heading, rows, layer.saturation, None if layer.classes else _bar(layer), key)


def overlay(scene: Scene, title: str, first: Backdrop, second: Backdrop) -> Picture:
    """The second picture in green over the first in magenta. Where they agree it is grey."""
    greys = np.linspace(0, 255, _OVERLAY_LEVELS).astype(np.uint8)
    palette = np.array([(a, b, a) for a in greys for b in greys])
    one, other = (scene.codes_of(each) for each in (first, second))
    labels = scene.labels[0] if scene.is_outlined else None

    def drawn(name: str, plane: str, at: Sequence[int] | None) -> Plane:
        cut = _cut(scene, plane, at)
        a, b = (cut(each).astype(int) * _OVERLAY_LEVELS // (BRIGHTEST + 1) for each in (one, other))
        return _plane(
            scene, name, plane, _OVERLAY_LEVELS * a + b, palette, None if labels is None or not at else cut(labels)
        )

    planes = [drawn(plane, plane, scene.start) for plane in PLANES]
    planes += [drawn("maximum", "coronal", None)] if first.kind == "scan" else []
    key = [(first.title, "#ff00ff"), (second.title, "#00ff00")] + [("regions", _OUTLINE)] * (labels is not None)
    return Picture(title, [planes], key=key)


def contour_picture(scene: Scene, title: str, anatomy: Backdrop, activity: Backdrop) -> Picture:
    """The same contours of the activity, on the anatomy and on the activity itself."""
    from scipy.ndimage import gaussian_filter

    one, other, greys = scene.codes_of(anatomy), scene.codes_of(activity), ramp("grey", BRIGHTEST + 1)
    cuts = {plane: _cut(scene, plane, scene.start) for plane in PLANES}
    bands = {plane: np.digitize(gaussian_filter(cut(other) / BRIGHTEST, 1), _CONTOURS) for plane, cut in cuts.items()}
    rows = [
        [_plane(scene, plane, plane, cut(codes), greys, bands[plane], _MARK) for plane, cut in cuts.items()]
        for codes in (one, other)
    ]
    return Picture(title, rows, key=[(f"contours of the {activity.title}", _MARK)])


def region_picture(scene: Scene, title: str, region: Region, backdrop: Backdrop) -> Picture:
    """Planes through a region, and all of it as seen from the front."""
    codes = np.where(scene.mask_of(region), BRIGHTEST + 1, scene.codes_of(backdrop))
    palette = np.concatenate([ramp("grey", BRIGHTEST + 1), channels(_MARK)])
    views = [(plane, plane, scene.centre_of(region) or scene.start) for plane in PLANES] + [
        ("maximum", "coronal", None)
    ]
    planes = [_plane(scene, name, plane, _cut(scene, plane, at)(codes), palette, None) for name, plane, at in views]
    return Picture(title, [planes], f"over the {backdrop.title.lower()}", key=[(region.name, _MARK)])


def _map_codes(layer: Layer, values: Array) -> Array:
    """Places in the map's colours, and −1 where it has no value."""
    if layer.classes:
        return np.select([values == code for code in layer.classes], range(len(layer.classes)), -1)
    low, high = layer.window
    places = np.clip((values - low) / (high - low), 0, 1) * (_LEVELS - 1) + 0.5
    return np.where(np.isfinite(values), places, -1).astype(int)


def _cut(scene: Scene, plane: str, at: Sequence[int] | None) -> Cut:
    """Without a cell to pass through, it takes the greatest value along each line of sight."""
    (depth, _), (across, rises_across), (down, rises_down) = (scene.axes[each] for each in PLANES[plane])

    def cut(volume: Array) -> Array:
        turned = volume.transpose(depth, down, across)[:, :: -1 if rises_down else 1, :: -1 if rises_across else 1]
        return np.asarray(np.fmax.reduce(turned, axis=0) if at is None else turned[at[depth]])

    return cut


def _plane(
    scene: Scene, name: str, plane: str, codes: Array, palette: Array, labels: Array | None, line: str = _OUTLINE
) -> Plane:
    # Cells are enlarged here, since a PDF's viewer would blur them, and so that an outline hides little.
    zoom = int(np.clip(round(300 / max(codes.shape)), 2, 6))
    pixels = codes.astype(np.uint8).repeat(zoom, 0).repeat(zoom, 1)
    if labels is not None:
        drawn = labels.repeat(zoom, 0).repeat(zoom, 1)
        pixels[1:][drawn[1:] != drawn[:-1]] = pixels[:, 1:][drawn[:, 1:] != drawn[:, :-1]] = len(palette)
    _, across, down = PLANES[plane]
    width, height = (float(scene.extent[scene.axes[each][0]]) for each in (across, down))
    png = _png(pixels, np.concatenate([palette, channels(line)]))
    return Plane(name, _SIDES[across] * scene.grid.is_oriented, png, width, height)


def _bar(layer: Layer) -> Bar:
    (low, high), colours = layer.window, ramp(layer.scale, _LEVELS)
    places = {float((tick - low) / (high - low)): tick_text(tick) for tick in ticks_between(low, high, 5)}
    clear = 0.05 + 0.02 * max(len(tick_text(end)) + 2 for end in (low, high))
    ticks = [(place, text) for place, text in places.items() if clear < place < 1 - clear]
    is_below, is_above = layer.saturated
    ticks += [(0, "≤ " * is_below + tick_text(low)), (1, "≥ " * is_above + tick_text(high))]
    ends = (f"#{colours[0].tobytes().hex()}", f"#{colours[-1].tobytes().hex()}")
    return Bar(_png(np.arange(_LEVELS, dtype=np.uint8)[None], colours), ticks, layer.saturated, ends)


def _png(pixels: Array, palette: Array) -> str:
    picture, data = Image.fromarray(pixels), io.BytesIO()
    picture.putpalette(palette.astype(np.uint8).tobytes())
    picture.save(data, "PNG", compress_level=2)
    return base64.b64encode(data.getvalue()).decode()
