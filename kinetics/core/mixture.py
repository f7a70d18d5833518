"""Averaging over curve shapes by likelihood, with weights that can be learned from a population.

A shape is a curve's direction in a space where noise is equal along every axis. The shapes that a model allows are
covered by cells. Within a cell they form a small Gaussian cloud along three axes, and the logarithm of the wanted value
is linear, so the average is exact inside each cell and does not jump between them.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from tracermap.compiling import compiled
from tracermap.kinetics.core.compiled import falloff
from tracermap.kinetics.core.curves import Array

CHANNELS = 8
"""The most coordinates that a shape has."""
TRAITS = 3
"""Further properties of a cell that are averaged along with the value."""
_AXES = 3
_LANES = 64
# Columns of a cell's row: its centre and axes come first.
_SPREAD = (1 + _AXES) * CHANNELS
_SLOPE = _SPREAD + _AXES
_VALUE = _SLOPE + _AXES
_SCATTER = _VALUE + 1
_TRAIT = _SCATTER + 1


@dataclass(frozen=True)
class ReducedCurves:
    """Measured curves as a few coordinates (dimensions, curves), and the noise variance of each curve's coordinates."""

    coordinates: Array
    variance: Array

    def __len__(self) -> int:
        return len(self.variance)

    def select(self, chosen: Array | slice) -> Self:
        return type(self)(self.coordinates[:, chosen], self.variance[chosen])

    def first(self, count: int) -> Self:
        return self.select(slice(count))

    @cached_property
    def size(self) -> Array:
        return np.asarray(
            np.sqrt(sum(np.square(row, dtype=np.float32) for row in self.coordinates) + np.float32(1e-30))
        )

    @property
    def relative_variance(self) -> Array:
        return np.asarray(self.variance / self.size**2)


@dataclass(frozen=True)
class Posterior:
    log_value: Array
    log_variance: Array
    traits: Array
    misfit: Array
    """Chi-square of the nearest cell."""

    @classmethod
    def empty(cls, count: int) -> Self:
        rows = np.empty((3 + TRAITS, count), np.float32)
        return cls(rows[0], rows[1], rows[2:-1], rows[-1])

    def put(self, chosen: Array, other: "Posterior") -> None:
        """Write the other's results at the indices `chosen`."""
        for name, values in vars(self).items():
            values[..., chosen] = getattr(other, name)


@dataclass(frozen=True)
class Cells:
    table: Array
    dimensions: int

    @classmethod
    def from_members(cls, curves: Array, log_value: Array, traits: Array) -> Self:
        """Summarise example curves (cells, members, dimensions) and their values (cells, members)."""
        count, members, dimensions = curves.shape
        shapes = np.zeros((count, members, CHANNELS))
        shapes[..., :dimensions] = curves / np.linalg.norm(curves, axis=2, keepdims=True)
        centre, value = shapes.mean(axis=1), log_value.mean(axis=1)
        offsets, excess = shapes - centre[:, None], log_value - value[:, None]
        spread, axes = np.linalg.eigh(offsets.transpose(0, 2, 1) @ offsets / members)
        spread, axes = np.maximum(spread[:, -_AXES:], 1e-14), axes[..., -_AXES:]
        slope = (excess[:, None] @ (offsets @ axes))[:, 0] / members / spread
        scatter = np.maximum(np.mean(excess**2, axis=1) - np.sum(slope**2 * spread, axis=1), 0)
        axes = axes.transpose(0, 2, 1).reshape(count, -1)
        return cls(
            np.column_stack([centre, axes, spread, slope, value, scatter, traits]).astype(np.float32), dimensions
        )

    def __len__(self) -> int:
        return len(self.table)

    def select(self, chosen: Array) -> Self:
        return type(self)(self.table[chosen], self.dimensions)

    def likelihood(self, curves: ReducedCurves, mismatch: float) -> tuple[Array, Array]:
        """Likelihoods (cells, curves) on a scale of each curve's own, and the logarithms of those scales."""
        likelihood = np.empty((len(self), len(curves)), np.float32)
        noise, sums = self._run(curves, mismatch, np.ones(len(self)), likelihood)
        return likelihood, -0.5 * (sums[-1] + (self.dimensions - 1) * np.log(noise))

    def posterior(self, curves: ReducedCurves, mismatch: float, weights: Array) -> Posterior:
        """`mismatch` is the model's own error along each axis, as a share of the curve."""
        _, sums = self._run(curves, mismatch, weights, np.empty((0, 0), np.float32))
        return Posterior(sums[0], sums[1], sums[2:-1], sums[-1])

    def _run(self, curves: ReducedCurves, mismatch: float, weights: Array, kept: Array) -> tuple[Array, Array]:
        unit = np.zeros((CHANNELS, len(curves)), np.float32)
        unit[: self.dimensions] = curves.coordinates / curves.size
        noise = np.clip(curves.relative_variance + mismatch**2, 1e-9, 1e3).astype(np.float32)
        cost = -np.log(np.maximum(weights / weights.max(), 1e-15)).astype(np.float32)
        return noise, _average(self.table, cost, unit, noise, kept)


def best_mismatch(
    parts: list[tuple[Cells, ReducedCurves]], weights: Array, candidates: Array, ignored: float = 0.1
) -> float:
    """The least mismatch that the curves do not speak against. The worst `ignored` share of them has no say."""
    evidence = np.zeros(len(candidates))
    for cells, curves in parts:
        some = curves.first(max(128 // len(parts), 16))
        for index, mismatch in enumerate(candidates if len(some) else []):
            likelihood, scale = cells.likelihood(some, mismatch)
            each = np.log(weights.astype(np.float32) @ likelihood + 1e-30) + scale
            evidence[index] += np.sum(
                np.maximum(each, np.quantile(each, ignored, method="higher" if len(each) > 3 else "lower"))
            )
    return float(candidates[np.argmax(evidence >= evidence.max() - 1.5)])


def learn_weights(likelihood: Array, prior: Array, prior_strength: float, handicap: Array | None = None) -> Array:
    """The cells' shares of a population, by expectation maximisation. The prior counts as `prior_strength` curves."""
    weights, alive = prior, np.arange(len(prior))
    for index in range(60):
        current = weights[alive].astype(np.float32)
        claimed = current * (likelihood @ (1 / (current @ likelihood + np.float32(1e-30))))
        weights = prior_strength * prior
        weights[alive] += claimed if handicap is None else claimed * handicap[alive]
        weights /= weights.sum()
        if index in (0, 4, 16):  # cells that no curve claims only cost time
            keep = claimed > 1e-6 * likelihood.shape[1]
            likelihood, alive = likelihood[keep], alive[keep]
    return weights


@compiled
def _average(table: Array, cost: Array, shapes: Array, noise: Array, kept: Array) -> Array:
    """Rows: mean and variance of the log value, the traits, and the best chi-square. Fills `kept` if it has room."""
    one, half = np.float32(1), np.float32(0.5)
    cells, count = len(table), shapes.shape[1]
    result = np.empty((3 + TRAITS, count), np.float32)
    shape = np.zeros(CHANNELS * _LANES, np.float32)
    precision = np.ones(_LANES, np.float32)
    # One flat buffer with constant offsets lets the compiler see that its parts do not overlap.
    work = np.empty((cells, 4 * _LANES), np.float32)
    sums = np.empty((5 + TRAITS) * _LANES, np.float32)
    best, nearest = (3 + TRAITS) * _LANES, (4 + TRAITS) * _LANES
    for first in range(0, count, _LANES):
        width = min(_LANES, count - first)
        for lane in range(width):
            precision[lane] = one / noise[first + lane]
            for channel in range(CHANNELS):
                shape[channel * _LANES + lane] = shapes[channel, first + lane]
        for index in range(len(sums)):
            sums[index] = 0 if index < best else np.inf
        for cell in range(cells):
            row, out, price = table[cell], work[cell], cost[cell]
            s0, s1, s2 = row[_SPREAD], row[_SPREAD + 1], row[_SPREAD + 2]
            g0, g1, g2, value, scatter = row[_SLOPE], row[_SLOPE + 1], row[_SLOPE + 2], row[_VALUE], row[_SCATTER]
            for lane in range(_LANES):
                distance = p0 = p1 = p2 = np.float32(0)
                for channel in range(CHANNELS):
                    offset = shape[channel * _LANES + lane] - row[channel]
                    distance += offset * offset
                    p0 += offset * row[CHANNELS + channel]
                    p1 += offset * row[2 * CHANNELS + channel]
                    p2 += offset * row[3 * CHANNELS + channel]
                w = precision[lane]
                a, b, c = one + s0 * w, one + s1 * w, one + s2 * w
                inverse = one / (a * b * c)
                k0, k1, k2 = b * c * inverse, a * c * inverse, a * b * inverse
                m0, m1, m2 = p0 - p0 * k0, p1 - p1 * k1, p2 - p2 * k2
                out[lane] = (distance - p0 * m0 - p1 * m1 - p2 * m2) * w
                out[_LANES + lane] = np.sqrt(inverse)
                out[2 * _LANES + lane] = value + g0 * m0 + g1 * m1 + g2 * m2
                out[3 * _LANES + lane] = scatter + g0 * g0 * s0 * k0 + g1 * g1 * s1 * k1 + g2 * g2 * s2 * k2
            for lane in range(_LANES):
                sums[best + lane] = min(sums[best + lane], half * out[lane] + price)
                sums[nearest + lane] = min(sums[nearest + lane], out[lane])
        for cell in range(cells):
            out, price = work[cell], cost[cell]
            t0, t1, t2 = table[cell, _TRAIT], table[cell, _TRAIT + 1], table[cell, _TRAIT + 2]
            for lane in range(_LANES):
                p = out[_LANES + lane] * falloff(half * out[lane] + price - sums[best + lane])
                mean = out[2 * _LANES + lane]
                out[lane] = p
                sums[lane] += p
                sums[_LANES + lane] += p * mean
                sums[2 * _LANES + lane] += p * (mean * mean + out[3 * _LANES + lane])
                sums[3 * _LANES + lane] += p * t0
                sums[4 * _LANES + lane] += p * t1
                sums[5 * _LANES + lane] += p * t2
            if len(kept):
                target = kept[cell, first:]
                for lane in range(width):
                    target[lane] = out[lane]
        for lane in range(width):
            for quantity in range(2 + TRAITS):
                result[quantity, first + lane] = sums[(quantity + 1) * _LANES + lane] / sums[lane]
            result[1, first + lane] = max(result[1, first + lane] - result[0, first + lane] ** 2, 0)
            result[2 + TRAITS, first + lane] = sums[nearest + lane]
    return result
