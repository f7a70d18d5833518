"""An image's values between its voxels."""

from typing import Any

import numpy as np

from tracermap.compiling import compiled, inlined
from tracermap.imaging.grid import Array

NO_FIELD = np.zeros((0, 0, 0, 4), np.float32)


def interpolate(
    values: Array, shape: tuple[int, ...], to_source: Array, field: Array, to_field: Array, *, spline: bool,
    outside: float, background: float = np.inf,
) -> Array:  # fmt: skip
    """Sample `values` for each voxel of a target, linearly or by a cubic spline.

    `to_source` and `to_field` (3, 4) take the target's (z, y, x, 1) to indices. Each node of `field` holds a further
    step in the source's indices, and the local change of volume, which scales whatever exceeds `background`.
    """
    from scipy.ndimage import spline_filter

    values = spline_filter(values, output=np.float32) if spline else np.ascontiguousarray(values, np.float32)
    result = np.empty(shape, np.float32)
    to_source, to_field = (np.ascontiguousarray(matrix, float) for matrix in (to_source, to_field))
    _fill(result, values, field, to_source, to_field, spline, float(outside), float(background))
    return result


@compiled
def _fill(
    out: Array, values: Array, field: Array, to_source: Array, to_field: Array, spline: bool, outside: float,
    background: float,
) -> None:  # fmt: skip
    nz, ny, nx = values.shape
    for k in range(out.shape[0]):
        for j in range(out.shape[1]):
            for i in range(out.shape[2]):
                z, y, x = _mapped(to_source, k, j, i)
                stretch = 0.0
                if field.size:
                    dz, dy, dx, stretch = _field_at(field, _mapped(to_field, k, j, i))
                    z, y, x = z + dz, y + dy, x + dx
                if -0.5 <= z < nz - 0.5 and -0.5 <= y < ny - 0.5 and -0.5 <= x < nx - 0.5:
                    value = _cubic(values, z, y, x) if spline else linear(values, z, y, x)
                    out[k, j, i] = value + stretch * max(value - background, 0.0)
                else:
                    out[k, j, i] = outside


@inlined
def _mapped(m: Array, k: int, j: int, i: int) -> tuple[float, float, float]:
    return (
        m[0, 0] * k + m[0, 1] * j + m[0, 2] * i + m[0, 3],
        m[1, 0] * k + m[1, 1] * j + m[1, 2] * i + m[1, 3],
        m[2, 0] * k + m[2, 1] * j + m[2, 2] * i + m[2, 3],
    )


@inlined
def _two_taps(place: float, count: int) -> Any:
    """Indices and weights. Beyond the outermost centres the edge's value carries on."""
    held = min(max(place, 0.0), count - 1.0)
    low = int(held)
    return (low, min(low + 1, count - 1)), (1 - (held - low), held - low)


@compiled
def _field_at(field: Array, place: tuple[float, float, float]) -> tuple[float, float, float, float]:
    zs, wz = _two_taps(place[0], field.shape[0])
    ys, wy = _two_taps(place[1], field.shape[1])
    xs, wx = _two_taps(place[2], field.shape[2])
    dz = dy = dx = stretch = 0.0
    for a in range(2):
        for b in range(2):
            for c in range(2):
                weight = wz[a] * wy[b] * wx[c]
                dz += weight * field[zs[a], ys[b], xs[c], 0]
                dy += weight * field[zs[a], ys[b], xs[c], 1]
                dx += weight * field[zs[a], ys[b], xs[c], 2]
                stretch += weight * field[zs[a], ys[b], xs[c], 3]
    return dz, dy, dx, stretch


@compiled
def linear(values: Array, z: float, y: float, x: float) -> float:
    zs, wz = _two_taps(z, values.shape[0])
    ys, wy = _two_taps(y, values.shape[1])
    xs, wx = _two_taps(x, values.shape[2])
    total = 0.0
    for a in range(2):
        for b in range(2):
            total += wz[a] * wy[b] * (wx[0] * values[zs[a], ys[b], xs[0]] + wx[1] * values[zs[a], ys[b], xs[1]])
    return total


@inlined
def _mirrored(index: int, count: int) -> Any:
    return np.uint64(max(min(abs(index), 2 * count - 2 - index), 0) % count if index < 0 or index >= count else index)


@compiled
def _four_taps(place: float, count: int) -> Any:
    low = int(place + 1.0) - 1
    t = place - low
    s = 1 - t
    weights = (s * s * s / 6, 2 / 3 - t * t * (1 - t / 2), 2 / 3 - s * s * (1 - s / 2), t * t * t / 6)
    taps = (_mirrored(low - 1, count), _mirrored(low, count), _mirrored(low + 1, count), _mirrored(low + 2, count))
    return taps, weights


@compiled
def _cubic(coefficients: Array, z: float, y: float, x: float) -> float:
    zs, wz = _four_taps(z, coefficients.shape[0])
    ys, wy = _four_taps(y, coefficients.shape[1])
    xs, wx = _four_taps(x, coefficients.shape[2])
    first = second = third = fourth = 0.0
    for a in range(4):
        for b in range(4):
            weight = wz[a] * wy[b]
            first += weight * coefficients[zs[a], ys[b], xs[0]]
            second += weight * coefficients[zs[a], ys[b], xs[1]]
            third += weight * coefficients[zs[a], ys[b], xs[2]]
            fourth += weight * coefficients[zs[a], ys[b], xs[3]]
    return float(wx[0] * first + wx[1] * second + wx[2] * third + wx[3] * fourth)
