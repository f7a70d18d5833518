"""The dose that a sphere or a whole body gives itself, by the same transport as for images."""

from dataclasses import dataclass

import numpy as np

from tracermap.dosimetry.dose.density import AIR, SOFT_TISSUE
from tracermap.dosimetry.dose.local import GRAY_PER_KEV
from tracermap.dosimetry.dose.transport.source import Source
from tracermap.dosimetry.nuclear_data import emissions
from tracermap.imaging.grid import Array
from tracermap.imaging.voxels import InMemory
from tracermap.pipelines.dose.transport import Effort, Transport
from tracermap.pipelines.engine.scheduler import Engine

_SPHERE_RADIUS, _SPHERE_GRID = 16, 56
"""In voxels."""
_BODY_AXES = 6 * np.array([9.27, 1.8, 1])
"""In voxels: the ellipsoid that MIRD Pamphlet No. 3 takes for the whole body."""


@dataclass(frozen=True)
class SValue:
    """Gy for each MBq·h, spread evenly in the source."""

    total: float
    """With the alpha particles' part weighted."""
    photons: float = 0.0
    """NaN where their part is not known."""
    absorbed: float | None = None
    """Without the weight, if there is one."""


def sphere(nuclide: str, grams: float, rbe: float, engine: Engine) -> SValue:
    """Of soft tissue, within more of it."""
    inside = _ellipsoid(np.full(3, _SPHERE_RADIUS), np.full(3, _SPHERE_GRID))
    return _self_dose(nuclide, inside, grams, SOFT_TISSUE, rbe, engine)


def whole_body(nuclide: str, kg: float, rbe: float, engine: Engine) -> SValue:
    inside = _ellipsoid(_BODY_AXES, 2 * np.ceil(_BODY_AXES).astype(int))
    return _self_dose(nuclide, inside, 1000 * kg, AIR, rbe, engine)


def _ellipsoid(axes: Array, shape: Array) -> Array:
    offsets = np.ix_(*[(np.arange(n) - (n - 1) / 2) / axis for n, axis in zip(shape, axes, strict=True)])
    return np.asarray(sum(offset**2 for offset in offsets) <= 1)


def _self_dose(nuclide: str, inside: Array, grams: float, around: float, rbe: float, engine: Engine) -> SValue:
    ml, emitted = grams / SOFT_TISSUE, emissions(nuclide)
    mm = 10 * float(ml / inside.sum()) ** (1 / 3)
    tia, density = (
        InMemory(values[None].astype(np.float32)) for values in (inside, np.where(inside, SOFT_TISSUE, around))
    )
    transport, sums = Transport(tia, density, (mm, mm, mm), Source.of(emitted, mm), engine), np.zeros(2)
    for first, _, values in transport.batches(1, Effort(1, 1, 1), (0,)):
        sums += values[:, inside[first : first + values.shape[1]]].sum(axis=1, dtype=float)
    absorbed, photons = (sums / inside.sum() / ml).tolist()
    return SValue(absorbed + GRAY_PER_KEV * (rbe - 1) * emitted.alpha_kev / grams, photons, absorbed)
