"""Electrons: only the net flow of energy between voxels is sampled.

Where decays per gram are the same everywhere, each voxel gets back what it sends out, whatever the densities (Fano's
theorem). So each voxel starts with its own energy, and a track moves only the part of its deposit that the receiving
voxel does not return. That conserves energy exactly, and leaves noise only where the activity per gram changes.
"""

from functools import cache
from typing import Any

import numpy as np

from tracermap.compiling import compiled
from tracermap.dosimetry.dose.density import DENSEST_AIR
from tracermap.dosimetry.dose.transport.interactions import (
    BONE_SCATTERING,
    BONE_STOPPING,
    ELECTRON_KEV,
    RUNGS_PER_STEP,
    electron_paths,
)
from tracermap.dosimetry.dose.transport.tracks import draw, faces, histories, is_inside, start, stream, turned
from tracermap.kinetics.core.curves import Array

_RANGE, _LENGTH, _LOSS, _DEFLECTION = range(4)
_QUANTILES = 1024
_EXPONENTIAL = -np.log((np.arange(_QUANTILES) + 0.5) / _QUANTILES)
_NEGLIGIBLE = 0.02
"""Of a voxel's side. An electron with less range than this stops where it is."""
_LEAST_CONTRAST = 0.03
"""Every voxel with activity is sampled somewhat, since its electrons may pass the neighbours that were looked at."""
_IN_AIR = 0.1
"""Activity in air is the camera's blur. Its long tracks would otherwise take most of the time."""
FARTHEST_NEIGHBOUR = 8


@cache
def step_table() -> Array:
    """For each rung: the range, and its step's length in g/cm², keV lost per g/cm² and mean 1 - cos θ."""
    ranges, collisions = electron_paths()

    def over_step(values: Array) -> Array:
        return np.asarray(values - np.pad(values[:-RUNGS_PER_STEP], (RUNGS_PER_STEP, 0)))

    lengths = over_step(ranges)
    return np.column_stack([ranges, lengths, over_step(ELECTRON_KEV) / lengths, -np.expm1(-over_step(collisions))])


def stopping_density(tissue: Array) -> Array:
    """The density of the water that would stop electrons as this soft tissue and bone do."""
    return np.asarray(tissue[..., 0] + np.float32(BONE_STOPPING) * tissue[..., 1])


@compiled
def net_outflow(activity: Array, stopping: Array, cm: Array, mean_range: float) -> Array:
    """Roughly the share of each voxel's energy that leaves it for good. It only decides where histories are spent."""
    shares = np.zeros(activity.shape, np.float32)
    for z, y, x in np.ndindex(activity.shape):
        if not activity[z, y, x] > 0:
            continue
        own, squares = activity[z, y, x] / stopping[z, y, x], 0.0
        for axis in range(3):
            voxels = mean_range / stopping[z, y, x] / cm[axis]
            for side in (-1, 1):
                contrast = _LEAST_CONTRAST
                for distance in (side, side * min(int(voxels) + 1, FARTHEST_NEIGHBOUR)):
                    k, j, i = z + distance * (axis == 0), y + distance * (axis == 1), x + distance * (axis == 2)
                    other = activity[k, j, i] / stopping[k, j, i] if is_inside(activity.shape, k, j, i) else 0.0
                    contrast = max(contrast, float(1 - other / own))
                squares += (contrast * voxels / (1 + voxels)) ** 2
        shares[z, y, x] = np.sqrt(squares / 6) * (_IN_AIR if stopping[z, y, x] < DENSEST_AIR else 1.0)
    return shares


@compiled
def move_energy(
    moved: Array, activity: Array, outflow: Array, tissue: Array, origin: Array, cm: Array, reach: float,
    table: Array, steps: Array, rates: Array, key: Any,
) -> None:  # fmt: skip
    """Add to `moved` the keV that each voxel gains or loses for each decay in a mL.

    A voxel with activity A starts its `outflow` times `rates` · (A, √A) electrons. They slow down continuously, and
    are deflected once in each step, at a random place in it. After a path of `reach` cm they stop where they are.
    """
    hz, hy, hx = cm[0], cm[1], cm[2]
    negligible = _NEGLIGIBLE * min(hz, hy, hx)
    for z, y, x in np.ndindex(activity.shape):
        amount = activity[z, y, x]
        if not amount > 0:
            continue
        expected = outflow[z, y, x] * (rates[0] * amount + rates[1] * np.sqrt(amount))
        own, count, share = histories(key, z + origin[0], y + origin[1], x + origin[2], expected)
        at_home = tissue[z, y, x, 0] + BONE_STOPPING * tissue[z, y, x, 1]
        grams_per_decay, sent = at_home / amount, 0.0
        for number in range(count):
            pz, py, px, polar, azimuth, line = start(own, number)
            state, pz, py, px = stream(own, number), pz * hz, py * hy, px * hx
            row = int((number + line) / count * len(table))
            rung, weight = int(table[row, 0]), table[row, 1] * amount * share
            u, v, w = turned(0.0, 0.0, 1.0, 2 * polar - 1, azimuth)
            k, j, i, path, stopping, kept = z, y, x, 0.0, at_home, 0.0
            left, before, has_left = ELECTRON_KEV[rung], 0.0, False
            # Each flight runs from one step's hinge to the next one's: `before` is what remains of the earlier step.
            while rung >= 0 and not has_left:
                nearest = min(
                    hz / 2 - abs(pz - (k - z + 0.5) * hz),
                    hy / 2 - abs(py - (j - y + 0.5) * hy),
                    hx / 2 - abs(px - (i - x + 0.5) * hx),
                )
                if steps[rung, _RANGE] + before < stopping * max(nearest, negligible) or path >= reach:
                    break
                state, hinge, polar, azimuth = draw(state)
                depth = before + hinge * steps[rung, _LENGTH]
                loss = (left - ELECTRON_KEV[rung] + hinge * steps[rung, _LENGTH] * steps[rung, _LOSS]) / depth
                tz, dz, sz = faces(pz, k - z, u, hz)
                ty, dy, sy = faces(py, j - y, v, hy)
                tx, dx, sx = faces(px, i - x, w, hx)
                gone = 0.0
                while True:
                    face = min(tz, ty, tx)
                    crossed = min((face - gone) * stopping, depth)
                    if kept > 0:
                        moved[k, j, i] += weight * kept * crossed * loss
                        sent += weight * kept * crossed * loss
                    left, depth, gone = left - crossed * loss, depth - crossed, gone + crossed / stopping
                    if depth <= 0 or path + gone >= reach:
                        break
                    k, j, i = k + sz * (tz == face), j + sy * (ty == face), i + sx * (tx == face)
                    tz, ty, tx = tz + dz * (tz == face), ty + dy * (ty == face), tx + dx * (tx == face)
                    if not is_inside(activity.shape, k, j, i):
                        has_left = True
                        break
                    stopping = tissue[k, j, i, 0] + BONE_STOPPING * tissue[k, j, i, 1]
                    kept = 1 - activity[k, j, i] / stopping * grams_per_decay
                if has_left:
                    break
                pz, py, px, path = pz + u * gone, py + v * gone, px + w * gone, path + gone
                scattering = (tissue[k, j, i, 0] + BONE_SCATTERING * tissue[k, j, i, 1]) / stopping
                spread = steps[rung, _DEFLECTION] * scattering * _EXPONENTIAL[int(polar * _QUANTILES)]
                u, v, w = turned(u, v, w, max(1 - spread, -1.0), azimuth)
                before, rung = (1 - hinge) * steps[rung, _LENGTH], rung - RUNGS_PER_STEP
            if has_left:
                sent += weight * left
            elif kept > 0:
                moved[k, j, i] += weight * kept * left
                sent += weight * kept * left
        moved[z, y, x] -= sent
