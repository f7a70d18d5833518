"""Random numbers and geometry that the photon and electron kernels share.

Every history has its own stream, which depends only on the batch, its voxel's place in the whole image and its number
there. Positions count from that voxel. A history is therefore the same to the last bit however the image is cut up.
"""

from typing import Any

import numpy as np

from tracermap.compiling import compiled

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)
_BITS = 21
_STRIDES = np.sqrt([2.0, 3, 5, 7, 11]) % 1
_AZIMUTHS = 1024
_ANGLES = (np.arange(_AZIMUTHS) + 0.5) * 2 * np.pi / _AZIMUTHS
_COSINES, _SINES = np.cos(_ANGLES), np.sin(_ANGLES)


@compiled
def stream(key: Any, number: Any) -> Any:
    """The state of a new stream, by SplitMix64 (Steele, Lea and Flood, OOPSLA 2014)."""
    z = np.uint64(key) + np.uint64(number) * _GOLDEN
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return z ^ (z >> np.uint64(31))


@compiled
def draw(state: Any) -> tuple[Any, float, float, float]:
    """The next state, and three numbers between 0 and 1."""
    bits, mask, unit = stream(state, 1), np.uint64(2**_BITS - 1), 2.0**-_BITS
    first, second, third = bits & mask, (bits >> np.uint64(_BITS)) & mask, bits >> np.uint64(64 - _BITS)
    return (
        state + _GOLDEN,
        (np.int64(first) + 0.5) * unit,
        (np.int64(second) + 0.5) * unit,
        (np.int64(third) + 0.5) * unit,
    )


@compiled
def histories(key: Any, z: int, y: int, x: int, expected: float) -> tuple[Any, int, float]:
    """A voxel's own key, the number of its histories, and the share of its decays that each stands for."""
    own = stream(key, (z << 32) + (y << 16) + x)
    count = int(expected + np.int64(own >> np.uint64(11)) * 2.0**-53)
    return own, count, 1 / (count if expected >= 1 else expected)


@compiled
def start(own: Any, number: int) -> tuple[float, float, float, float, float, float]:
    """Where in its voxel a history begins, and its direction: five numbers between 0 and 1.

    A voxel's histories take successive points of a Kronecker sequence, which leave fewer gaps than random ones. The
    sequence is shifted at random for each voxel and batch, so there is no bias. A sixth number is the same for all.
    """
    state, z, y, x = draw(stream(own, -1))
    _, polar, azimuth, shared = draw(state)
    z, y, x = z + number * _STRIDES[2], y + number * _STRIDES[3], x + number * _STRIDES[4]
    polar, azimuth = polar + number * _STRIDES[0], azimuth + number * _STRIDES[1]
    return z - int(z), y - int(y), x - int(x), polar - int(polar), azimuth - int(azimuth), shared


@compiled
def turned(u: float, v: float, w: float, cosine: float, azimuth: float) -> tuple[float, float, float]:
    """The direction at an angle from (u, v, w), through the basis of Duff et al. (J Comput Graph Tech 2017;6:1)."""
    sine, index = np.sqrt(max(1 - cosine * cosine, 0.0)), np.uint64(azimuth * _AZIMUTHS)
    p, q, sign = sine * _COSINES[index], sine * _SINES[index], np.copysign(1.0, w)
    a = -1 / (sign + w)
    b = u * v * a
    return (
        cosine * u + p * (1 + sign * u * u * a) + q * b,
        cosine * v + p * sign * b + q * (sign + v * v * a),
        cosine * w - p * sign * u - q * v,
    )


@compiled
def faces(position: float, cell: int, direction: float, size: float) -> tuple[float, float, int]:
    """Along one axis: the path to the cell's next face, the path between faces, and the step that a face makes."""
    forward, inverse = direction > 0, 1 / max(abs(direction), 1e-12)
    return abs((cell + forward) * size - position) * inverse, size * inverse, 1 if forward else -1


@compiled
def is_inside(shape: tuple[int, int, int], z: int, y: int, x: int) -> Any:
    """As unsigned numbers, negative indices are too large."""
    return (
        (np.uint64(z) < np.uint64(shape[0]))
        & (np.uint64(y) < np.uint64(shape[1]))
        & (np.uint64(x) < np.uint64(shape[2]))
    )
