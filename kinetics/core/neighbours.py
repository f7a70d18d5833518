"""Edge-aware pooling of each voxel's curve with those of its neighbours.

Each pass averages 3 x 3 x 3 voxels, spaced twice as far apart as in the pass before. A neighbour counts less the more
its curve differs from the voxel's own beyond what noise explains. The noise that remains is tracked for every voxel.
"""

from dataclasses import dataclass

import numpy as np

from tracermap.compiling import compiled
from tracermap.kinetics.core.compiled import falloff
from tracermap.kinetics.core.curves import Array, Layout

_JUDGES = 4
"""Curves are pooled as coordinates, the strongest first. Only so many judge likeness."""
_SIDE_WEIGHT = 0.75
_CHANCE = 8.0
"""Neighbours lie across an edge once they differ by this many times the variance that noise gives."""


@dataclass(frozen=True)
class Pooling:
    steps: tuple[int, ...]
    correlation: tuple[float, float, float]
    """Of the noise in adjacent voxels, along z, y and x."""
    shape_tolerance: float
    """Differences in shape smaller than this share of the curve are no edge."""
    amplitude_tolerance: float
    """Likewise for amplitude, which may vary more freely because it is not taken from the neighbours."""

    @property
    def reach(self) -> int:
        return sum(self.steps)

    def pool(self, coordinates: Array, variance: Array, layout: Layout) -> tuple[Array, Array]:
        """Pooled coordinates and their noise variance, for the layout's core."""
        margin, channels = max(self.steps), max(len(coordinates), _JUDGES)
        inside = np.pad(layout.mask, margin)
        place = np.flatnonzero(inside)
        volume = np.zeros((channels + 2, inside.size), np.float32)
        for channel, values in zip(volume, coordinates, strict=False):
            channel[place] = values
        volume[channels, place], volume[channels + 1, place] = variance, 1
        source = volume.reshape(-1, *inside.shape)
        target = np.zeros(source.shape, np.float32)
        first, last, _ = layout.core.indices(len(layout.mask))
        remaining = self.reach
        for step, (shared, apart) in zip(self.steps, self._noise_by_pass(), strict=True):
            remaining -= step
            slices = max(first - remaining, 0) + margin, min(last + remaining, len(layout.mask)) + margin
            settings = np.array(
                [shared, _CHANCE * apart, self.shape_tolerance**2, self.amplitude_tolerance**2], np.float32
            )
            _pass(source, target, step, *slices, margin, settings)
            source, target = target, source
        pooled = np.take(source.reshape(len(source), -1)[: channels + 1], place[layout.core_voxels], axis=1)
        return pooled[: len(coordinates)], pooled[channels]

    def _noise_by_pass(self) -> list[tuple[float, float]]:
        """Per pass, the share of the noise that averaging cannot remove, and the share that neighbours differ by."""
        lags = np.arange(-4 * self.reach, 4 * self.reach + 1)
        centre = len(lags) // 2
        covariances = [np.float64(rho) ** (lags**2) for rho in self.correlation]
        result = []
        for step in self.steps:
            taps = np.zeros(2 * step + 1)
            taps[::step] = np.array([_SIDE_WEIGHT, 1, _SIDE_WEIGHT]) / (1 + 2 * _SIDE_WEIGHT)
            after = [np.convolve(c, np.convolve(taps, taps), "same") for c in covariances]
            kept, if_independent = np.prod([c[centre] for c in after]), np.sum(taps**2) ** 3
            alike = np.prod([(c[centre] + 2 * c[centre + step]) / 3 for c in covariances])
            result.append(((kept - if_independent) / (1 - if_independent), 1 - alike))
            covariances = [c / c[centre] for c in after]
        return result


def steps_for(spacing_mm: tuple[float, float, float], reach_mm: float) -> tuple[int, ...]:
    """The passes whose reach is nearest to `reach_mm`."""
    voxel = float(np.prod(spacing_mm)) ** (1 / 3)
    return min([(1,), (1, 2), (1, 2, 4)], key=lambda steps: abs(np.log(sum(steps) * voxel / reach_mm)))


def differences(values: Array, layout: Layout, axis: int, lag: int) -> Array:
    """Differences between voxels `lag` apart, wherever both are in the layout."""
    volume = np.full(layout.mask.shape, np.nan, np.float32)
    volume[layout.mask] = values
    volume = np.moveaxis(volume, axis, 0)
    change = (volume[lag:] - volume[:-lag]).ravel()
    return np.asarray(change[np.isfinite(change)])


def noise_structure(fields: list[tuple[Array, Layout]]) -> tuple[float, tuple[float, float, float]]:
    """The variance of fields that are mostly noise, and its correlation between adjacent voxels along each axis."""

    def semivariance(axes: tuple[int, ...], lag: int) -> float:
        change = np.concatenate([differences(*field, axis, lag) for field in fields for axis in axes])
        return float(np.median(change**2) / 0.455 / 2) if len(change) >= 20 else np.nan

    plateau = semivariance((0, 1, 2), 3)
    if not plateau > 0:
        return 0.0, (0.0, 0.0, 0.0)
    z, y, x = (float(np.clip(np.nan_to_num(1 - semivariance((a,), 1) / plateau), 0, 0.9)) for a in range(3))
    return plateau, (z, y, x)


@compiled
def _pass(source: Array, target: Array, step: int, first: int, last: int, margin: int, settings: Array) -> None:
    """One pass over a volume of coordinates, variance and presence. `margin` empty voxels surround it."""
    one, tiny, channels = np.float32(1), np.float32(1e-30), len(source) - 2
    shared, apart, shape_tolerance, amplitude_tolerance = settings[0], settings[1], settings[2], settings[3]
    rows, width = source.shape[2], source.shape[3] - 2 * margin
    total = np.empty((channels + 3, width), np.float32)
    weight = np.empty(width, np.float32)
    for z in range(first, last):
        for y in range(margin, rows - margin):
            present = source[channels + 1, z, y, margin:]
            low, high = 0, width
            while low < high and present[low] == 0:
                low += 1
            while low < high and present[high - 1] == 0:
                high -= 1
            if low == high:
                continue
            count, x = high - low, margin + low
            for channel in range(channels + 3):
                for i in range(count):
                    total[channel, i] = 0
            a0, a1, a2, a3 = source[0, z, y, x:], source[1, z, y, x:], source[2, z, y, x:], source[3, z, y, x:]
            own_noise = source[channels, z, y, x:]
            for offset in range(27):
                dz, dy, dx = offset // 9 - 1, offset // 3 % 3 - 1, offset % 3 - 1
                nz, ny, nx = z + dz * step, y + dy * step, x + dx * step
                nearness = np.float32(_SIDE_WEIGHT ** (abs(dz) + abs(dy) + abs(dx)))
                b0, b1 = source[0, nz, ny, nx:], source[1, nz, ny, nx:]
                b2, b3 = source[2, nz, ny, nx:], source[3, nz, ny, nx:]
                noise, there = source[channels, nz, ny, nx:], source[channels + 1, nz, ny, nx:]
                for i in range(count):
                    d0, d1, d2, d3 = a0[i] - b0[i], a1[i] - b1[i], a2[i] - b2[i], a3[i] - b3[i]
                    s0, s1, s2, s3 = a0[i] + b0[i], a1[i] + b1[i], a2[i] + b2[i], a3[i] + b3[i]
                    size = s0 * s0 + s1 * s1 + s2 * s2 + s3 * s3 + tiny
                    along = d0 * s0 + d1 * s1 + d2 * s2 + d3 * s3
                    along *= along / size
                    across = max(d0 * d0 + d1 * d1 + d2 * d2 + d3 * d3 - along, np.float32(0))
                    chance = apart * (own_noise[i] + noise[i]) + tiny
                    size *= np.float32(0.25)
                    misfit = across / (chance + shape_tolerance * size) + along / (chance + amplitude_tolerance * size)
                    weight[i] = nearness * there[i] * falloff(min(misfit * misfit, np.float32(25)))
                for channel in range(channels + 2):
                    values = source[channel, nz, ny, nx:]
                    for i in range(count):
                        total[channel, i] += weight[i] * values[i]
                for i in range(count):
                    total[channels + 2, i] += weight[i] * weight[i]
            for i in range(count):
                weight[i] = present[low + i] / (total[channels + 1, i] + tiny)
            for channel in range(channels + 2):
                values = target[channel, z, y, x:]
                for i in range(count):
                    values[i] = total[channel, i] * weight[i]
            values, there = target[channels, z, y, x:], target[channels + 1, z, y, x:]
            for i in range(count):
                values[i] *= shared + (one - shared) * total[channels + 2, i] * weight[i] * weight[i]
                there[i] = present[low + i]
