"""Photons: kerma from the length of their tracks, so that every voxel that a photon crosses gains from it."""

from typing import Any

import numpy as np

from tracermap.compiling import compiled
from tracermap.dosimetry.dose.transport.interactions import (
    ABSORPTION,
    BINS_PER_E_FOLD,
    COMPTON,
    ELECTRON_MASS_KEV,
    LEAST_PHOTON_KEV,
    PAIR,
    TOTAL,
)
from tracermap.dosimetry.dose.transport.tracks import draw, faces, histories, is_inside, start, stream, turned
from tracermap.kinetics.core.curves import Array

_ONE = np.uint64(1)
_SPENT = 0.45
"""Each time that a photon's energy falls to this share, it is dropped half of the time, and otherwise counts double."""


@compiled
def score_photons(
    kerma: Array, activity: Array, centroids: Array, tissue: Array, origin: Array, cm: Array, window: Array,
    table: Array, mu: Array, rates: Array, key: Any,
) -> None:  # fmt: skip
    """Add to `kerma` (z, y, x, material), in keV/g for each decay in a mL.

    A cell with activity A starts `rates` · (A, √A) photons, at its centroid or, without `centroids`, anywhere in it.
    A track's weight rises from 0 to 1 as its length goes from `window[0]` to `window[1]`, and falls to 0 again from
    `window[2]` to `window[3]`. The two may overlap. `origin` is the first cell's index in the whole image, and `mu`
    the `photon_coefficients`.
    """
    hz, hy, hx = cm[0], cm[1], cm[2]
    begin, rise, end, fall = window[0], 1 / (window[1] - window[0]), window[3], 1 / (window[3] - window[2])
    shape, grams, scores = activity.shape, tissue.reshape(-1), kerma.reshape(-1)
    for z, y, x in np.ndindex(shape):
        amount = activity[z, y, x]
        if not amount > 0:
            continue
        expected = rates[0] * amount + rates[1] * np.sqrt(amount)
        own, count, share = histories(key, z + origin[0], y + origin[1], x + origin[2], expected)
        for number in range(count):
            pz, py, px, polar, azimuth, line = start(own, number)
            if len(centroids):
                pz, py, px = centroids[0, z, y, x], centroids[1, z, y, x], centroids[2, z, y, x]
            state, pz, py, px = stream(own, number), pz * hz, py * hy, px * hx
            u, v, w = turned(0.0, 0.0, 1.0, 2 * polar - 1, azimuth)
            row = int((number + line) / count * len(table))
            kev, weight = table[row, 0], table[row, 1] * amount * share
            k, j, i, path, spent = z, y, x, 0.0, _SPENT * kev
            cell, energy = _place(shape, z, y, x), np.uint64(table[row, 2])
            while True:
                in_soft, in_bone = weight * kev * mu[energy, ABSORPTION, 0], weight * kev * mu[energy, ABSORPTION, 1]
                of_soft, of_bone = mu[energy, TOTAL, 0], mu[energy, TOTAL, 1]
                state, free, process, azimuth = draw(state)
                depth, gone, has_left = -np.log(free), 0.0, False
                tz, dz, sz = faces(pz, k - z, u, hz)
                ty, dy, sy = faces(py, j - y, v, hy)
                tx, dx, sx = faces(px, i - x, w, hx)
                while True:
                    soft, bone = grams[cell], grams[cell + _ONE]
                    attenuation, face = soft * of_soft + bone * of_bone, min(tz, ty, tx)
                    length = face - gone
                    collides = attenuation * length > depth
                    if collides:
                        length = depth / attenuation
                    middle = path + gone + length / 2
                    scored = length * max(min((middle - begin) * rise, 1.0) + min((end - middle) * fall, 1.0) - 1, 0.0)
                    scores[cell] += scored * in_soft
                    scores[cell + _ONE] += scored * in_bone
                    if collides:
                        gone += length
                        break
                    gone, depth = face, depth - attenuation * length
                    k, tz = (k + sz, tz + dz) if tz == face else (k, tz)
                    j, ty = (j + sy, ty + dy) if ty == face else (j, ty)
                    i, tx = (i + sx, tx + dx) if tx == face else (i, tx)
                    if (path + gone >= end) | (not is_inside(shape, k, j, i)):
                        has_left = True
                        break
                    cell = _place(shape, k, j, i)
                if has_left:
                    break
                pz, py, px, path = pz + u * gone, py + v * gone, px + w * gone, path + gone
                process = process * attenuation - soft * mu[energy, COMPTON, 0] - bone * mu[energy, COMPTON, 1]
                state, survival, polar, _ = draw(state)
                if process < 0:
                    state, cosine, kev = _compton(state, kev)
                elif process < soft * mu[energy, PAIR, 0] + bone * mu[energy, PAIR, 1]:
                    cosine, kev, weight = 2 * polar - 1, ELECTRON_MASS_KEV, 2 * weight
                else:
                    break
                if kev < spent:
                    if survival < 0.5:
                        break
                    weight, spent = 2 * weight, _SPENT * spent
                u, v, w = turned(u, v, w, cosine, azimuth)
                energy = np.uint64(max(np.log(kev / LEAST_PHOTON_KEV) * BINS_PER_E_FOLD + 0.5, 0.0))


@compiled
def _place(shape: tuple[int, int, int], z: int, y: int, x: int) -> Any:
    """In a flat array with two values for each cell. An unsigned index spares numba's check for negative ones."""
    return np.uint64(2 * ((z * shape[1] + y) * shape[2] + x))


@compiled
def _compton(state: Any, kev: float) -> tuple[Any, float, float]:
    """The cosine of the angle and the new energy, by rejection from the Klein-Nishina formula."""
    while True:
        state, polar, test, _ = draw(state)
        cosine = 2 * polar - 1
        kept = 1 / (1 + kev / ELECTRON_MASS_KEV * (1 - cosine))
        if 2 * test < kept * (kept * kept + 1 - kept * (1 - cosine * cosine)):
            return state, cosine, kev * kept
