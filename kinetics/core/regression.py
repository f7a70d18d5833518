"""The two-term regression behind Logan, MA0, MA1 and MRTM2: ∫C = DV·X − b·C, where X is the input's integral."""

from enum import IntEnum

import numpy as np

from tracermap.compiling import compiled
from tracermap.kinetics.core.compiled import LANES, in_pieces, project
from tracermap.kinetics.core.curves import Array
from tracermap.kinetics.core.frames import Frames


class Arrangement(IntEnum):
    """The methods differ only in which term they treat as the noisy one."""

    LOGAN = 0
    """∫C/C on X/C"""
    MA0 = 1
    """∫C on X and C"""
    MA1 = 2
    """C on X and ∫C"""


def late_terms(frames: Frames, late: Array) -> Array:
    """The matrix that takes whole curves to their late frames, followed by their integrals at those frames."""
    return np.asarray(np.r_[np.eye(len(frames))[late], frames.integration[late]])


def regress_curves(arrangement: Arrangement, curves: Array, terms: Array, delivered: Array, weights: Array) -> Array:
    count = len(delivered)

    def regress_piece(piece: Array) -> Array:
        rows = project(terms, piece)
        return regress(int(arrangement), rows[:count], rows[count:], delivered, weights)

    return in_pieces(regress_piece, curves)


@compiled
def regress(arrangement: int, curves: Array, integrals: Array, delivered: Array, weights: Array) -> Array:
    """Rows: DV and b."""
    frames, count = curves.shape
    result = np.empty((2, count))
    sums = np.empty(5 * LANES)
    xx, xu, uu, xy, uy = 0, LANES, 2 * LANES, 3 * LANES, 4 * LANES
    for first in range(0, count, LANES):
        width = min(LANES, count - first)
        for index in range(5 * LANES):
            sums[index] = 0.0
        for frame in range(frames):
            second, target = curves[frame, first:], integrals[frame, first:]
            if arrangement == 2:
                second, target = target, second
            x, weight = delivered[frame], weights[frame]
            for lane in range(width):
                u, y = second[lane], target[lane]
                w = weight if arrangement else (weight / (u * u) if u != 0 else 0.0)
                sums[xx + lane] += w * x * x
                sums[xu + lane] += w * x * u
                sums[uu + lane] += w * u * u
                sums[xy + lane] += w * x * y
                sums[uy + lane] += w * u * y
        dv, b = result[0, first:], result[1, first:]
        for lane in range(width):
            sxx, sxu, suu, sxy, suy = (
                sums[xx + lane],
                sums[xu + lane],
                sums[uu + lane],
                sums[xy + lane],
                sums[uy + lane],
            )
            inverse = 1 / (sxx * suu - sxu * sxu)
            c1, c2 = (sxy * suu - suy * sxu) * inverse, (suy * sxx - sxy * sxu) * inverse
            time = -1 / c2
            dv[lane] = c1 * time if arrangement == 2 else c1
            b[lane] = time if arrangement == 2 else -c2
    return result
