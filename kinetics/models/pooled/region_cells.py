"""The average over shapes for curves that each have weights of their own, worked from inner products alone.

A cell is a pair of rates and a share. Within it, the curve is linear in DV and in small changes of all three, so its
likelihood and its mean have closed forms.
"""

from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from scipy.special import expit

from tracermap.compiling import compiled, inlined
from tracermap.kinetics.core.curves import Array
from tracermap.kinetics.core.rate_table import RATES
from tracermap.kinetics.models.pooled.settings import PooledSettings
from tracermap.kinetics.models.pooled.shapes import broad_density, observed_share, slow_handicap

_STEP = float(np.log(RATES[1] / RATES[0]))
_FAST_STRIDE = 2
_NEGLIGIBLE = 60.0
"""A cell whose chi-square exceeds the best by this much has no weight under any prior of ours."""


@dataclass(frozen=True)
class Averages:
    """One value for each curve. Values are per mL of image."""

    log_evidence: Array
    trapped: Array
    """The probability of being as good as trapped. Like the evidence, it is free of the penalty on slow shapes."""
    misfit: Array
    """Chi-square of the nearest cell."""
    log_value: Array
    log_square: Array
    observed: Array
    k1: Array
    k1_square: Array
    undetermined: Array
    """The probability of being as good as trapped, under the penalty."""
    spectrum: Array
    """(RATES, curves): how much of each one-tissue curve the mean curve holds."""


def average_shapes(unit: Array, curves: Array, scan_end: float, penalty: float, settings: PooledSettings) -> Averages:
    """`unit` is (curves, frames, RATES) and `curves` is (curves, frames), both scaled to independent unit errors."""
    pairs, shares, density, observed = _cells(scan_end, settings)
    penalised = density * slow_handicap(observed, penalty, settings)
    table = np.stack([density, penalised, observed, observed < settings.trapped_below], axis=1)
    widths = settings.member_offset * np.array([_STEP, _FAST_STRIDE * _STEP, settings.grid_steps[2]])
    gram, overlap = unit.transpose(0, 2, 1) @ unit, (curves[:, None] @ unit)[:, 0]
    rows = _average(gram, overlap, np.sum(curves**2, axis=1), pairs, shares, table, widths, RATES).T
    return Averages(*rows[:9], rows[9:])  # type: ignore[call-arg]


@cache
def _cells(scan_end: float, settings: PooledSettings) -> tuple[Array, Array, Array, Array]:
    """The pairs' places in `RATES`, the shares, and for each (pair, share) the prior and the observed part of DV."""
    slow = np.arange(*np.searchsorted(RATES, settings.slow_rates))
    fast = np.arange(*np.searchsorted(RATES, settings.fast_rates))[::_FAST_STRIDE]
    logits = np.arange(*settings.share_logits, settings.grid_steps[2])
    pairs = np.stack(np.meshgrid(slow, fast, indexing="ij"), axis=-1).reshape(-1, 2)
    shapes = np.stack(np.broadcast_arrays(*np.log(RATES[pairs]).T[..., None], logits), axis=-1)
    density = broad_density(shapes.reshape(-1, 3), settings).reshape(len(pairs), -1)
    kept = density.max(axis=1) > settings.least_density * density.max()
    return pairs[kept], expit(logits), density[kept] / density.sum(), observed_share(shapes[kept], scan_end)


@inlined
def _products(gram: Array, overlap: Array, i: int, j: int) -> Any:
    """Among p and q, the slopes in the two rates; d, the slow curve minus the fast one; v, the fast one; and y."""
    h = 0.5 / _STEP
    pp = (gram[i + 1, i + 1] - 2 * gram[i + 1, i - 1] + gram[i - 1, i - 1]) * h * h
    qq = (gram[j + 1, j + 1] - 2 * gram[j + 1, j - 1] + gram[j - 1, j - 1]) * h * h
    pq = (gram[i + 1, j + 1] - gram[i + 1, j - 1] - gram[i - 1, j + 1] + gram[i - 1, j - 1]) * h * h
    pv, qv = (gram[i + 1, j] - gram[i - 1, j]) * h, (gram[j + 1, j] - gram[j - 1, j]) * h
    pd, qd = (gram[i + 1, i] - gram[i - 1, i]) * h - pv, (gram[j + 1, i] - gram[j - 1, i]) * h - qv
    dd, dv, vv = gram[i, i] - 2 * gram[i, j] + gram[j, j], gram[i, j] - gram[j, j], gram[j, j]
    py, qy = (overlap[i + 1] - overlap[i - 1]) * h, (overlap[j + 1] - overlap[j - 1]) * h
    return pp, qq, pq, pv, qv, pd, qd, dd, dv, vv, py, qy, overlap[i] - overlap[j], overlap[j]


@inlined
def _cell(products: Any, s: float, widths: Array) -> Any:
    """The sum of squares explained, the likelihood's other factor, DV, its variance, and the amounts of d, q and p."""
    pp, qq, pq, pv, qv, pd, qd, dd, dv, vv, py, qy, dy, vy = products
    pa, qa, da, aa, ay = pv + s * pd, qv + s * qd, dv + s * dd, vv + s * (2 * dv + s * dd), vy + s * dy
    rough = max(ay / aa, 1e-30)
    # The cell's widths, in the amounts of p, q and d. Each is eliminated in turn.
    wp, wq, wd = (
        (rough * s * widths[0]) ** 2,
        (rough * (1 - s) * widths[1]) ** 2,
        (rough * s * (1 - s) * widths[2]) ** 2,
    )
    gp = 1 + wp * pp
    kp = wp / gp
    qq, qd, qa, qy = qq - kp * pq * pq, qd - kp * pq * pd, qa - kp * pq * pa, qy - kp * pq * py
    gq = 1 + wq * qq
    kq = wq / gq
    dd, da = dd - kp * pd * pd - kq * qd * qd, da - kp * pd * pa - kq * qd * qa
    dy = dy - kp * pd * py - kq * qd * qy
    gd = 1 + wd * dd
    kd = wd / gd
    variance = 1 / (aa - kp * pa * pa - kq * qa * qa - kd * da * da)
    ay = ay - kp * pa * py - kq * qa * qy - kd * da * dy
    value = ay * variance
    explained = kp * py * py + kq * qy * qy + kd * dy * dy + ay * value
    d = kd * (dy - da * value)
    q = kq * (qy - qa * value - qd * d)
    p = kp * (py - pa * value - pd * d - pq * q)
    return explained if value > 0 else 0.0, np.sqrt(variance / (gp * gq * gd)) / rough, value, variance, d, q, p


@compiled
def _average(
    gram: Array, overlap: Array, size: Array, pairs: Array, shares: Array, table: Array, widths: Array, rates: Array
) -> Array:
    result = np.zeros((len(size), 9 + len(rates)))
    explained = np.empty((len(pairs), len(shares)))
    for curve in range(len(size)):
        for pair in range(len(pairs)):
            products = _products(gram[curve], overlap[curve], pairs[pair, 0], pairs[pair, 1])
            for share in range(len(shares)):
                explained[pair, share] = _cell(products, shares[share], widths)[0]
        best, out = explained.max(), result[curve]
        spectrum, evidence, total = out[9:], 1e-300, 1e-300
        for pair in range(len(pairs)):
            i, j = pairs[pair]
            if not explained[pair].max() > best - _NEGLIGIBLE:
                continue
            products = _products(gram[curve], overlap[curve], i, j)
            for share in range(len(shares)):
                if not explained[pair, share] > max(best - _NEGLIGIBLE, 0):
                    continue
                s = shares[share]
                _, factor, value, variance, d, q, p = _cell(products, s, widths)
                likelihood = factor * np.exp(0.5 * (explained[pair, share] - best))
                plain, weight = likelihood * table[pair, 0, share], likelihood * table[pair, 1, share]
                evidence, total = evidence + plain, total + weight
                slow, fast, log_value = s * value + d, (1 - s) * value - d, np.log(value)
                k1 = (slow + p) * rates[i] + (fast + q) * rates[j]
                out[1] += plain * table[pair, 3, share]
                out[3] += weight * log_value
                out[4] += weight * (log_value**2 + min(variance / value**2, 1.0))
                out[5] += weight * table[pair, 2, share]
                out[6] += weight * k1
                out[7] += weight * k1 * k1
                out[8] += weight * table[pair, 3, share]
                for node, amount, slope in ((i, slow, p), (j, fast, q)):
                    spectrum[node] += weight * amount
                    spectrum[node + 1] += weight * slope * 0.5 / _STEP
                    spectrum[node - 1] -= weight * slope * 0.5 / _STEP
        out[3:] /= total
        out[0], out[1], out[2] = np.log(evidence) - 0.5 * (size[curve] - best), out[1] / evidence, size[curve] - best
    return result
