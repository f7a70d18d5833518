"""The small kernels that all models share.

Kernels loop over voxels innermost and never reorder a sum, so they vectorise and a voxel's result is the same to the
last bit however the image was cut into chunks.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from tracermap.compiling import compiled, inlined
from tracermap.kinetics.core.curves import Array

LANES = 128
_PIECE = 4096


@inlined
def falloff(x: Any) -> Any:
    """exp(-x) for x >= 0, to 0.1% while it exceeds 1e-5. Unlike the library's, this vectorises."""
    r = min(x, np.float32(50)) * np.float32(-1 / 64)
    y = np.float32(1) + r * (np.float32(1) + r * (np.float32(1 / 2) + r * np.float32(1 / 6 - 0.006)))
    y *= y
    y *= y
    y *= y
    y *= y
    y *= y
    return y * y


@compiled
def project(matrix: Array, curves: Array) -> Array:
    """`matrix @ curves` in double precision, without copying a strided block."""
    rows, frames = matrix.shape
    count = curves.shape[1]
    result = np.empty((rows, count))
    local = np.zeros((frames + 3, LANES))
    total = np.empty(LANES)
    padded = np.zeros((rows, frames + 3))
    # A running integral's row mostly repeats the one before, so it starts from that row's sum and adds the difference.
    carried = np.zeros(rows, np.bool_)
    for row in range(rows):
        repeats = 0
        for frame in range(frames * (row > 0)):
            repeats += matrix[row, frame] == matrix[row - 1, frame] != 0
        carried[row] = repeats > 4
        for frame in range(frames):
            padded[row, frame] = matrix[row, frame] - (matrix[row - 1, frame] if carried[row] else 0.0)
    for first in range(0, count, LANES):
        width = min(LANES, count - first)
        for frame in range(frames):
            source = curves[frame, first:]
            for lane in range(width):
                local[frame, lane] = source[lane]
        for row in range(rows):
            if not carried[row]:
                for lane in range(LANES):
                    total[lane] = 0.0
            for f in range(0, frames, 4):
                a, b, c, d = padded[row, f], padded[row, f + 1], padded[row, f + 2], padded[row, f + 3]
                if a != 0 or b != 0 or c != 0 or d != 0:
                    for lane in range(LANES):
                        total[lane] += (
                            a * local[f, lane]
                            + b * local[f + 1, lane]
                            + c * local[f + 2, lane]
                            + d * local[f + 3, lane]
                        )
            target = result[row, first:]
            for lane in range(width):
                target[lane] = total[lane]
    return result


def in_pieces(function: Callable[[Array], Array], curves: Array) -> Array:
    """Apply a (frames, n) -> (rows, n) function in pieces whose temporaries stay in the processor's cache."""
    head = function(curves[:, :_PIECE])
    result = np.empty((len(head), curves.shape[1]), curves.dtype)
    result[:, :_PIECE] = head
    for first in range(_PIECE, curves.shape[1], _PIECE):
        result[:, first : first + _PIECE] = function(curves[:, first : first + _PIECE])
    return result
