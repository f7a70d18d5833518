"""A scene as the data of the page's viewer. `scripts/study.js` reads it."""

import base64
from dataclasses import asdict
from typing import Any

import numpy as np
from isal import isal_zlib

from tracermap.imaging.grid import Array
from tracermap.kinetics.core.status import Status
from tracermap.pipelines.report.colours import COLOURS, SCALES, channels
from tracermap.pipelines.report.pictures import PLANES
from tracermap.pipelines.report.scene import Layer, Scene
from tracermap.pipelines.results.preview import BRIGHTEST, VoxelCurves, rounded


def viewer_data(scene: Scene) -> dict[str, Any]:
    labels, members = scene.labels
    # Much of a box is air, where no map has a value.
    stored = np.zeros(scene.lattice.shape, bool)
    for layer in scene.layers.values():
        stored |= layer.values != Status.OUTSIDE_MASK if layer.name == "status" else np.isfinite(layer.values)
    return {
        "affine": scene.grid.affine.tolist(),
        "extent": scene.extent.tolist(),
        "axes": scene.axes,
        "planes": PLANES,
        "isOriented": scene.grid.is_oriented,
        "isWholeBody": bool(scene.is_whole_body),
        "isOutlined": scene.is_outlined,
        "lattice": asdict(scene.lattice),
        "start": scene.start,
        "scales": [(name, channels(colours).tolist()) for name, colours in SCALES.items()],
        "classColours": channels("".join(COLOURS)).tolist(),
        "brightest": BRIGHTEST,
        "stored": _deflated(stored),
        "maps": [_map(layer, stored) for layer in scene.layers.values()],
        "backdrops": [
            {"title": each.title, "kind": each.kind, "lattice": asdict(each.lattice), "codes": _deflated(each.codes)}
            for each in scene.preview.backdrops
        ],
        "labels": _floats(labels.astype(np.float32), 7 if len(members) <= 2**8 else 15),
        "members": members,
        "regions": [{"name": each.name, "centre": scene.centre_of(each)} for each in scene.regions],
        "curves": scene.preview.curves and _curves(scene.preview.curves),
    }


def approximations(scene: Scene) -> str:
    """What the viewer shows less exactly than the files hold it."""
    error = 2.0 ** -(scene.main.bits + 1)
    sentences = [f"Values here are rounded by up to {100 * error:.1g}%, and deviations by under 1%."]
    if max(scene.lattice.step) > 1:
        sentences.append(
            f"To keep the page small, it holds one voxel of every {_block(scene.lattice.step)}, so it may miss a small "
            "focus or its peak. The tables and the NIfTI files have every voxel."
        )
    if curves := scene.preview.curves:
        step = max((block.lattice.step for block in curves.blocks), key=np.prod)
        whose = f"the mean of up to {_block(step)} voxels around the crosshair" if max(step) > 1 else "the voxel's own"
        sentences.append(f"The measured curve is {whose}, to 0.4%.")
        if curves.models:
            sentences.append(
                "The fitted curve is approximate: its shape is blended from the model's fits to typical curves, to "
                f"suit the map's {curves.level_title} there, and it is scaled to the points."
            )
    return " ".join(sentences)


def _block(step: tuple[int, ...]) -> str:
    return " × ".join(map(str, step[::-1]))


def _map(layer: Layer, stored: Array) -> dict[str, Any]:
    described = {name: getattr(layer, name) for name in ("name", "title", "units", "window", "extremes", "scale")}
    values = None if layer.multiple_of else _floats(layer.values[stored], layer.bits)
    return described | {"classes": list(layer.classes.items()), "values": values, "multipleOf": layer.multiple_of}


def _curves(curves: VoxelCurves) -> dict[str, Any]:
    blocks = [
        {
            "lattice": asdict(each.lattice),
            "lastSlice": each.last_slice,
            "inside": _deflated(each.inside),
            "times": each.times.tolist(),
            "weights": each.weights.tolist(),
            "measured": _planes(each.measured, 2),
            "levels": _planes(each.levels, 2),
            "model": each.model,
        }
        for each in curves.blocks
    ]
    models = [
        {
            "times": each.times.tolist(),
            "curves": _floats(each.curves / each.levels[:, None], 15),
            "tails": None if each.tails is None else each.tails.tolist(),
        }
        for each in curves.models
    ]
    return {"blocks": blocks, "models": models, "timeLabel": curves.time_label, "valueLabel": curves.value_label}


def _floats(values: Array, bits: int) -> dict[str, Any]:
    return _planes(rounded(values, bits), 2 if bits <= 7 else 3)


def _planes(words: Array, count: int) -> dict[str, Any]:
    """All the highest bytes, then all the next: like bytes together compress far better."""
    as_bytes = np.ascontiguousarray(words).reshape(-1, 1).view(np.uint8)
    return {"planes": [_deflated(as_bytes[:, -1 - plane]) for plane in range(count)]}


def _deflated(values: Array) -> dict[str, Any]:
    return {"size": values.nbytes, "deflated": base64.b64encode(isal_zlib.compress(values.tobytes(), 1)).decode()}
