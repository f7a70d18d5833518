"""Least squares over one or two rates, for curves that are sums of basis functions. It needs no starting values.

A search over a coarse grid of rates, with the amplitudes solved exactly, finds the right valley. Damped Gauss-Newton
steps on the rates then reach its floor.
"""

from dataclasses import dataclass
from enum import IntEnum
from typing import Any

import numpy as np

from tracermap.compiling import compiled
from tracermap.kinetics.core.curves import Array

_NODES = 241
_COARSE = 10


class Form(IntEnum):
    SINGLE = 0
    """a·B(slow)"""
    SUM = 1
    """a·B(slow) + b·B(fast), both positive"""
    DIFFERENCE = 2
    """a·(B(slow) − B(fast))"""


@dataclass(frozen=True)
class Solution:
    """Rates and amplitudes are (2, curves), the slower first. A curve that the form cannot fit has infinite `rss`."""

    rates: Array
    amplitudes: Array
    rss: Array
    at_bound: Array

    def or_else(self, other: "Solution", margin: Array | float = 1e-6) -> "Solution":
        """For each curve this solution, if it lowers the other's residual by more than the share `margin`."""
        better = self.rss < other.rss * (1 - margin)
        return Solution(*(np.where(better, mine, vars(other)[name]) for name, mine in vars(self).items()))


def rate_grid(slowest: float, fastest: float) -> Array:
    """Where to tabulate the bases. It reaches one node past each bound, for interpolation."""
    step = np.log(fastest / slowest) / (_NODES - 1)
    return np.asarray(slowest * np.exp(step * np.arange(-1, _NODES + 2)))


def solve(form: Form, rates: Array, bases: Array, curves: Array, weights: Array | None = None) -> Solution:
    """Fit `curves` (points, n) with `bases` (points, rates) on a `rate_grid`. `weights` are per point and curve."""
    weights = np.ones((len(curves), 1)) if weights is None else weights
    arrays = (np.ascontiguousarray(array.T, dtype=float) for array in (bases, curves, weights))
    result = _solve(int(form), *arrays).T
    position = result[:2]
    at_bound = (position <= 1) | (position >= _NODES)
    return Solution(rates[0] * (rates[1] / rates[0]) ** position, result[2:4], result[4], at_bound)


@compiled
def _solve(form: int, bases: Array, curves: Array, weights: Array) -> Array:
    count, points = curves.shape
    nodes = (_NODES - 1) // _COARSE + 1
    result = np.empty((count, 5))
    gram, overlap = np.empty((nodes, nodes)), np.empty(nodes)
    for curve in range(count):
        y, w = curves[curve], weights[min(curve, len(weights) - 1)]
        for i in range(nodes):
            first = bases[1 + i * _COARSE]
            total = 0.0
            for p in range(points):
                total += w[p] * first[p] * y[p]
            overlap[i] = total
            if curve < len(weights):
                for j in range(i, nodes if form else i + 1):
                    second = bases[1 + j * _COARSE]
                    total = 0.0
                    for p in range(points):
                        total += w[p] * first[p] * second[p]
                    gram[i, j] = total
        best, slow, fast = -1.0, 1.0, 1.0 + _COARSE * (form > 0)
        for i in range(nodes):
            for j in range(i + 1 if form else i, nodes if form else i + 1):
                a, b = _amplitudes(form, gram[i, i], gram[i, j], gram[j, j], overlap[i], overlap[j])
                explained = a * overlap[i] + b * overlap[j]
                if explained > best:
                    best, slow, fast = explained, 1.0 + i * _COARSE, 1.0 + j * _COARSE
        damping = 1e-4
        state = _evaluate(form, bases, y, w, slow, fast)
        for _ in range(60):
            rss, _a, _b, g1, g2, h11, h12, h22 = state
            if (slow <= 1 and g1 < 0) or (slow >= _NODES and g1 > 0):
                g1 = h12 = 0.0
            if form == 0 or (fast >= _NODES and g2 > 0):
                g2 = h12 = 0.0
            h11, h22 = h11 * (1 + damping) + 1e-150, h22 * (1 + damping) + 1e-150
            determinant = h11 * h22 - h12 * h12
            d1, d2 = (g1 * h22 - g2 * h12) / determinant, (g2 * h11 - g1 * h12) / determinant
            size = max(abs(d1), abs(d2))
            if not size > 1e-3:
                break
            shrink = min(1.0, 2 * _COARSE / size)
            new_slow = min(max(slow + shrink * d1, 1.0), _NODES - 1.0 * (form > 0))
            new_fast = min(max(fast + shrink * d2, new_slow + 1), 1.0 * _NODES) if form else new_slow
            trial = _evaluate(form, bases, y, w, new_slow, new_fast)
            if trial[0] < rss:
                slow, fast, state, damping = new_slow, new_fast, trial, damping / 10
                if trial[0] > rss * (1 - 1e-6):
                    break
            else:
                damping = max(damping * 20, 1e-2)
                if damping > 1e4:
                    break
        out = result[curve]
        out[0], out[1], out[2], out[3], out[4] = slow, fast, state[1], state[2], state[0]
    return result


@compiled
def _amplitudes(form: int, uu: float, uv: float, vv: float, uy: float, vy: float) -> tuple[float, float]:
    if form == 0:
        return uy / uu, 0.0
    if form == 2:
        a = (uy - vy) / (uu - 2 * uv + vv)
        return (a, -a) if a > 0 else (np.nan, np.nan)
    determinant = uu * vv - uv * uv
    a, b = (uy * vv - vy * uv) / determinant, (vy * uu - uy * uv) / determinant
    return (a, b) if a > 0 and b > 0 and determinant > 1e-13 * uu * vv else (np.nan, np.nan)


@compiled
def cubic(bases: Array, position: float, point: int) -> tuple[float, float]:
    """A basis and its slope between nodes."""
    node = int(position)
    t = position - node
    p0, p1, p2, p3 = bases[node - 1, point], bases[node, point], bases[node + 1, point], bases[node + 2, point]
    c1, c2, c3 = (p2 - p0) * 0.5, p0 - 2.5 * p1 + 2 * p2 - 0.5 * p3, (p3 - p0) * 0.5 + 1.5 * (p1 - p2)
    return p1 + t * (c1 + t * (c2 + t * c3)), c1 + t * (2 * c2 + t * 3 * c3)


@compiled
def _evaluate(form: int, bases: Array, y: Array, w: Array, slow: float, fast: float) -> Any:
    """Residual, amplitudes, and the gradient and Gauss-Newton matrix for the rates with the amplitudes eliminated."""
    yy = uu = uv = vv = uy = vy = up = uq = vp = vq = pp = pq = qq = py = qy = v = q = 0.0
    for point in range(len(y)):
        u, p = cubic(bases, slow, point)
        weight, value = w[point], y[point]
        yy += weight * value * value
        uu, uy, up = uu + weight * u * u, uy + weight * u * value, up + weight * u * p
        pp, py = pp + weight * p * p, py + weight * p * value
        if form:
            v, q = cubic(bases, fast, point)
            vv, vy, vq = vv + weight * v * v, vy + weight * v * value, vq + weight * v * q
            uv, uq, vp = uv + weight * u * v, uq + weight * u * q, vp + weight * v * p
            pq, qq, qy = pq + weight * p * q, qq + weight * q * q, qy + weight * q * value
    a, b = _amplitudes(form, uu, uv, vv, uy, vy)
    rss = max(yy - a * uy - b * vy, 0.0) if a == a else np.inf
    if form == 1:
        determinant = uu * vv - uv * uv
        pp -= (vv * up * up - 2 * uv * up * vp + uu * vp * vp) / determinant
        qq -= (vv * uq * uq - 2 * uv * uq * vq + uu * vq * vq) / determinant
        pq -= (vv * up * uq - uv * (up * vq + vp * uq) + uu * vp * vq) / determinant
    else:
        norm = uu - 2 * uv + vv
        pp, qq, pq = pp - (up - vp) ** 2 / norm, qq - (uq - vq) ** 2 / norm, pq - (up - vp) * (uq - vq) / norm
    return rss, a, b, a * (py - a * up - b * vp), b * (qy - a * uq - b * vq), a * a * pp, a * b * pq, b * b * qq
