"""A nuclide's emissions as tables to draw particles from."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from tracermap.dosimetry.dose.transport.interactions import (
    ELECTRON_KEV,
    LEAST_PHOTON_KEV,
    PHOTON_KEV,
    electron_paths,
    energy_absorption,
    radiation_yield,
)
from tracermap.dosimetry.nuclear_data import Emissions, Lines
from tracermap.kinetics.core.curves import Array

_ENTRIES = 4096
_EDGES = np.sqrt(PHOTON_KEV[1:] * PHOTON_KEV[:-1])
_TYPICAL_PATH = 5.0
"""g/cm² that a photon crosses in an organ."""


@dataclass(frozen=True)
class Source:
    """Each row of a table is equally likely, and the weights undo the preference for particles that matter."""

    photons: Array
    """Rows of an energy in keV, the photons per decay that it stands for, and its place in `PHOTON_KEV`."""
    electrons: Array
    """Rows of a rung of `ELECTRON_KEV`, and the electrons per decay that it stands for."""
    charged_kev: float
    """All the energy of a decay that the photons' table does not carry."""
    mean_range: float
    """Of the electrons, weighted by their energy, in g/cm²."""
    longest_range: float
    """That within which 99.5% of their energy stops."""

    @classmethod
    def of(cls, emitted: Emissions, voxel_mm: float, rbe: float = 1) -> Self:
        electrons, radiated = emitted.electrons, _bremsstrahlung(emitted.electrons)
        every = Lines.joined([emitted.photons, radiated])
        kept = every.kev >= LEAST_PHOTON_KEV
        photons = Lines(np.minimum(every.kev[kept], PHOTON_KEV[-1]), every.per_decay[kept])
        absorbed = -np.expm1(-energy_absorption(photons.kev) * _TYPICAL_PATH)
        photon_kev, photon_weights = _drawn(photons.kev, photons.kev * photons.per_decay, np.sqrt(absorbed))

        energy = electrons.kev * electrons.per_decay * (1 - radiation_yield(electrons.kev))
        rungs = np.interp(electrons.kev, ELECTRON_KEV, np.arange(len(ELECTRON_KEV))).round().astype(int)
        ranges = electron_paths()[0][rungs]
        drawn, weights = _drawn(rungs, energy, np.sqrt(np.minimum(10 * ranges / voxel_mm, 2)))
        order = np.argsort(ranges)
        return cls(
            np.column_stack([photon_kev, photon_weights / photon_kev, np.searchsorted(_EDGES, photon_kev)]),
            np.column_stack([drawn, weights / ELECTRON_KEV[drawn]]),
            emitted.charged_kev(rbe) + emitted.photons.total_kev - photons.total_kev,
            float(np.average(ranges, weights=energy)),
            float(np.interp(0.995, np.cumsum(energy[order]) / energy.sum(), ranges[order])),
        )


def _drawn(values: Array, energy: Array, preference: Array) -> tuple[Array, Array]:
    """Values in proportion to their energy times the preference, each with the keV per decay that it stands for.

    The least noise comes from a preference that is the root of the chance to count.
    """
    order = np.argsort(values, kind="stable")
    cumulative = np.cumsum((energy * preference)[order])
    chosen = order[np.searchsorted(cumulative, (np.arange(_ENTRIES) + 0.5) / _ENTRIES * cumulative[-1])]
    return values[chosen], cumulative[-1] / preference[chosen]


def _bremsstrahlung(electrons: Lines) -> Lines:
    """Wyard's spectrum for a thick target. These photons start at the decay, within millimetres of their true place."""
    edges = np.geomspace(1, max(electrons.kev.max(initial=0), 2 * LEAST_PHOTON_KEV), 120)
    kev = np.sqrt(edges[1:] * edges[:-1])
    share = np.minimum(kev[:, None] / electrons.kev, 1)
    intensity = (4 * (1 - share) + 3 * share * np.log(share)) / 1.25
    return Lines(kev, intensity @ (electrons.per_decay * radiation_yield(electrons.kev)) * np.diff(edges) / kev)
