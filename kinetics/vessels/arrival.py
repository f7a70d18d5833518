"""The fit of slow terms + φ·E(α) + vB·blood, averaged by likelihood over a grid of delays and rates α.

With ∫Cp as the only slow term, that is the whole model of a trapped tracer: its coefficient is Ki, and K1 is Ki + φ.
For any other tracer a few slow terms of either sign stand in for the binding, which leaves the bolus to decide.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from tracermap.compiling import compiled, inlined
from tracermap.kinetics.core.compiled import falloff
from tracermap.kinetics.core.curves import Array
from tracermap.kinetics.core.frames import Frames
from tracermap.kinetics.core.rate_table import MIXING
from tracermap.kinetics.inputs.vascular import shows_bolus
from tracermap.kinetics.study import PetStudy
from tracermap.kinetics.vessels.delays import DelayTable

_FAST_RATES = (0.05, 4.0)
"""A slower term cannot be told from trapping in an hour, nor a faster one from blood."""
_USUAL_RATE, _RATE_LOG_SD = 0.35, 1.0
_SLOW_RATES = (0.004, 0.02, 0.06)
_MOST_BLOOD = 1.1
"""Noise takes the aorta's own voxels above 1."""
VESSEL = 0.9
"""A curve with more blood holds too little tissue to speak of."""
_COARSE = 4
"""Every so many delays are tried first."""
_MEANS = 5


@dataclass(frozen=True)
class Terms:
    """The model's curves, shaped (delays, points, terms): the fast ones, then blood, then the slow ones."""

    delays: Array
    rates: Array
    curves: Array

    @classmethod
    def of(cls, table: DelayTable, rate_count: int, *, trapped: bool) -> Self:
        rates = np.geomspace(*_FAST_RATES, rate_count)
        slow = table.integral[..., None] if trapped else table.convolved @ MIXING(np.log(_SLOW_RATES)).T
        fast = table.convolved @ MIXING(np.log(rates)).T
        return cls(table.delays, rates, np.concatenate([fast, table.blood[..., None], slow], axis=2))


@dataclass(frozen=True)
class Expected:
    """What is believed before a curve is seen. Both beliefs have long tails, so that any clear curve overrules them."""

    delay_weights: Array
    """For each of the table's delays."""
    volume: Array | float
    volume_sd: Array | float
    """0 fixes the blood volume."""


@dataclass(frozen=True)
class Arrival:
    """Means and standard deviations for each curve. Ki and K1 are per mL of image, and hold for trapped tracers."""

    delay: Array
    volume: Array
    ki: Array
    k1: Array
    log_rate: Array
    delay_sd: Array
    volume_sd: Array
    ki_sd: Array
    k1_sd: Array
    log_rate_sd: Array
    rss: Array
    """The least weighted sum of squares."""


def tissue_share(volume: Array) -> Array:
    """1 − vB, or NaN for a vessel."""
    return np.where(volume < VESSEL, 1 - np.maximum(volume, 0), np.nan)


def reported(study: PetStudy, frames: Frames, volume: Array, delay: Array) -> dict[str, Array]:
    """`vb` and `delay_s`. They have no value where they were neither given nor seen, but only assumed."""
    found = {("vb", "blood_volume"): np.clip(volume, 0, 1), ("delay_s", "delay"): np.round(60 * delay, 2) + 0.0}
    unseen = frozenset() if shows_bolus(frames) else study.estimated
    return {name: values * (np.nan if setting in unseen else 1) for (name, setting), values in found.items()}


def fit_arrival(terms: Terms, curves: Array, scale: Array, noise: Array, expected: Expected, reach: int) -> Arrival:
    """Fit `curves` (points, n).

    Multiplied by `scale`, which is (points, n) or (points, 1), each has the variance `noise` in all its points. Delays
    within `reach` steps of the best one are averaged over.
    """
    count = curves.shape[1]
    volume, volume_sd = (np.broadcast_to(each, count) for each in (expected.volume, expected.volume_sd))
    rate_weights = np.exp(-0.5 * (np.log(terms.rates / _USUAL_RATE) / _RATE_LOG_SD) ** 2)
    rows = _average(
        terms.curves,
        np.array([np.log(terms.rates), rate_weights]),
        np.array([terms.delays, expected.delay_weights]),
        np.ascontiguousarray(curves.T, float),
        np.ascontiguousarray(scale.T, float),
        np.array([noise + 1e-300, volume, volume_sd], float),
        reach,
    )
    return Arrival(*rows)


@compiled
def _average(terms: Array, rates: Array, delays: Array, curves: Array, scale: Array, known: Array, reach: int) -> Array:
    steps, points, width = terms.shape
    lanes, count = rates.shape[1], len(curves)
    result = np.empty((2 * _MEANS + 1, count))
    axes, facts, ready = np.empty(terms.shape), np.empty((steps, 3, width)), np.zeros(steps, np.bool_)
    y, overlap = np.empty(points), np.empty(width)
    cells, sums = np.empty((2 * reach + 1, 8, lanes)), np.empty((2 * _MEANS + 1, lanes))
    # A coarse delay stands for its neighbours too.
    surprise = np.array([-2 * np.log(delays[1, max(d - 2, 0) : d + 3].max() + 1e-300) for d in range(steps)])
    coarse = np.arange((steps - 1) // 2 % _COARSE, steps if steps > 1 else 0, _COARSE)
    coarse = coarse[np.argsort(surprise[coarse])]
    for curve in range(count):
        own = scale[min(curve, len(scale) - 1)]
        if len(scale) > 1:
            ready[:] = False
        for point in range(points):
            y[point] = curves[curve, point] * own[point]
        noise, volume, volume_sd = known[0, curve], known[1, curve], known[2, curve]
        low, high = (0.0, _MOST_BLOOD) if volume_sd > 0 else (volume, volume)
        best, centre = np.inf, 0
        for d in coarse:
            if surprise[d] >= best or delays[1, d] == 0:  # not even a perfect fit would make up for so rare a delay
                continue
            if not ready[d]:
                ready[d] = _tabulate(terms[d], own, lanes, axes[d], facts[d])
            rest = _overlaps(axes[d], y, lanes, overlap)
            _fill(cells[0], overlap, facts[d], rest, noise, volume, volume_sd, low, high)
            score = _least(cells[0, 0]) / noise + surprise[d]
            if score < best:
                best, centre = score, d
        first, last, least = max(centre - reach, 0), min(centre + reach + 1, steps), np.inf
        for d in range(first, last):
            if not ready[d]:
                ready[d] = _tabulate(terms[d], own, lanes, axes[d], facts[d])
            rest = _overlaps(axes[d], y, lanes, overlap)
            _fill(cells[d - first], overlap, facts[d], rest, noise, volume, volume_sd, low, high)
            least = min(least, _least(cells[d - first, 0]))
        sums[:] = 0
        for d in range(first, last):
            cell, delay = cells[d - first], delays[0, d]
            for lane in range(lanes):
                excess = (cell[0, lane] - least) / (2 * noise)
                p = falloff(excess) * cell[1, lane] * rates[1, lane] * (delays[1, d] + 1e-12)
                v, ki, k1, rate = cell[2, lane], cell[3, lane], cell[4, lane], rates[0, lane]
                sums[0, lane] += p * delay
                sums[1, lane] += p * v
                sums[2, lane] += p * ki
                sums[3, lane] += p * k1
                sums[4, lane] += p * rate
                sums[5, lane] += p * delay * delay
                sums[6, lane] += p * (v * v + cell[5, lane])
                sums[7, lane] += p * (ki * ki + cell[6, lane])
                sums[8, lane] += p * (k1 * k1 + cell[7, lane])
                sums[9, lane] += p * rate * rate
                sums[10, lane] += p
        total = sums[2 * _MEANS].sum()
        for row in range(_MEANS):
            mean = result[row, curve] = sums[row].sum() / total
            result[_MEANS + row, curve] = np.sqrt(max(sums[_MEANS + row].sum() / total - mean * mean, 0.0))
        result[2 * _MEANS, curve] = max(least, 0.0)
    return result


@compiled
def _tabulate(terms: Array, scale: Array, lanes: int, axes: Array, facts: Array) -> bool:
    """Make the slow terms orthonormal and the others orthogonal to them, and give the fast ones unit length.

    The rows of `facts` are each term's overlap with blood, the reciprocal of the length that it had, and its overlap
    with the first slow term.
    """
    points, width = terms.shape
    along = np.empty(width)
    for point in range(points):
        for term in range(width):
            axes[point, term] = terms[point, term] * scale[point]
    for slow in range(lanes + 1, width):
        _along(axes, axes[:, slow], along)
        inverse = facts[1, slow] = 1 / np.sqrt(along[slow] + 1e-300)
        along *= inverse
        if slow == lanes + 1:
            facts[2] = along
        for point in range(points):
            unit = axes[point, slow] * inverse
            for term in range(width):
                axes[point, term] -= unit * along[term]
            axes[point, slow] = unit
    along[:] = 1e-300
    for point in range(points):
        for lane in range(lanes):
            along[lane] += axes[point, lane] ** 2
    for lane in range(lanes):
        facts[1, lane] = 1 / np.sqrt(along[lane])
    for point in range(points):
        for lane in range(lanes):
            axes[point, lane] *= facts[1, lane]
    _along(axes, axes[:, lanes], facts[0])
    facts[0, lanes] += 1e-300
    return True


@inlined
def _along(axes: Array, y: Array, overlap: Array) -> None:
    for term in range(len(overlap)):
        overlap[term] = 0.0
    for point in range(len(y)):
        value, row = y[point], axes[point]
        for term in range(len(overlap)):
            overlap[term] += row[term] * value


@inlined
def _overlaps(axes: Array, y: Array, lanes: int, overlap: Array) -> float:
    """Fill in the curve's overlap with each term, and return the sum of squares that the slow terms leave."""
    _along(axes, y, overlap)
    rest = 0.0
    for point in range(len(y)):
        rest += y[point] * y[point]
    for slow in range(lanes + 1, len(overlap)):
        rest -= overlap[slow] * overlap[slow]
    return rest


@compiled
def _least(values: Array) -> float:
    least = np.inf
    for index in range(len(values)):
        least = min(least, values[index])
    return least


@compiled
def _fill(
    cell: Array,
    overlap: Array,
    facts: Array,
    rest: float,
    noise: float,
    usual: float,
    sd: float,
    low: float,
    high: float,
) -> None:
    """For each rate: the sum of squares, the weight from vB's prior, then vB, Ki and K1, and their variances."""
    lanes = cell.shape[1]
    blood, slow, per_slow, blood_slow = overlap[lanes], overlap[lanes + 1], facts[1, lanes + 1], facts[2, lanes]
    own = facts[0, lanes]
    alone = min(max(blood / own, low), high)
    for lane in range(lanes):
        # The least squares with φ ≥ 0 and vB within its bounds.
        fast, shared, per_fast = overlap[lane], facts[0, lane], facts[1, lane]
        spread = 1 / (own * (1 + 1e-9) - shared * shared)
        volume = min(max((blood - shared * fast) * spread, low), high)
        volume = volume if fast > volume * shared else alone
        misfit = volume * (volume * own - 2 * blood) - max(fast - volume * shared, 0.0) ** 2
        variance = noise * spread
        # A Cauchy prior is a normal one that widens as the curve contradicts it.
        widening = 1 + 0.5 * (volume - usual) ** 2 / (sd * sd + variance)
        pull = variance / (variance + sd * sd * widening)
        volume, left = volume + pull * (usual - volume), variance * (1 - pull)
        size, fast_slow = max(fast - volume * shared, 0.0), facts[2, lane] * per_fast
        ki = (slow - size * fast_slow - volume * blood_slow) * per_slow
        ki_by_volume = (shared * fast_slow - blood_slow) * per_slow
        cell[0, lane], cell[1, lane] = rest + misfit, np.sqrt(variance / (variance + sd * sd)) / widening
        cell[2, lane], cell[3, lane], cell[4, lane], cell[5, lane] = volume, ki, ki + size * per_fast, left
        cell[6, lane] = noise * (1 + fast_slow**2) * per_slow**2 + left * ki_by_volume**2
        by_noise = per_slow**2 + (per_fast - fast_slow * per_slow) ** 2
        cell[7, lane] = noise * by_noise + left * (ki_by_volume - shared * per_fast) ** 2
