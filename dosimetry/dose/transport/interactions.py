"""How photons and electrons interact with soft tissue, taken as water, and with cortical bone."""

from functools import cache

import numpy as np

from tracermap.kinetics.core.curves import Array

ELECTRON_MASS_KEV = 510.99895
_ELECTRON_RADIUS_CM, _FINE_STRUCTURE, _AVOGADRO = 2.8179403e-13, 1 / 137.036, 6.02214076e23
_MATERIALS = ("Water, Liquid", "Bone, Cortical (ICRP)")

LEAST_PHOTON_KEV = 5.0
"""Below this a photon's mean free path is under a quarter of a millimetre."""
BINS_PER_E_FOLD = 256
PHOTON_KEV = LEAST_PHOTON_KEV * np.exp(np.arange(8 * BINS_PER_E_FOLD) / BINS_PER_E_FOLD)
TOTAL, COMPTON, PAIR, ABSORPTION = range(4)
_LAST_TABULATED_KEV = 790.0
"""xraylib ends at 800 keV."""

RUNGS_PER_STEP = 16
ELECTRON_KEV = 10 * 1.25 ** (np.arange(32 * RUNGS_PER_STEP) / RUNGS_PER_STEP)
"""The ladder of energies that electrons descend, losing a fifth in each step. At 10 keV they go 2.5 µm."""
BONE_STOPPING, BONE_SCATTERING = 0.90, 1.40
"""Cortical bone's stopping and scattering powers per gram over water's, from the formulas below at 0.2 to 2 MeV."""


@cache
def photon_coefficients() -> Array:
    """cm²/g, indexed by the energy in `PHOTON_KEV`, the process and the material.

    Electrons are taken as free, and coherent scattering is left out: the two errors largely cancel.
    """
    import xraylib
    import xraylib_np

    table, k = np.zeros((len(PHOTON_KEV), 4, len(_MATERIALS))), PHOTON_KEV / ELECTRON_MASS_KEV
    scattering, transfer = _klein_nishina(k)
    tabulated = np.minimum(PHOTON_KEV, _LAST_TABULATED_KEV)
    for index, name in enumerate(_MATERIALS):
        compound = xraylib.GetCompoundDataNISTByName(name)
        z, shares = np.array(compound["Elements"], np.int64), np.array(compound["massFractions"])
        atoms = _AVOGADRO * shares / xraylib_np.AtomicWeight(z)
        photo = shares @ xraylib_np.CS_Photo(z, tabulated) * (tabulated / PHOTON_KEV) ** 2
        compton, pair = atoms @ z * scattering, atoms @ z**2 * _pair_production(k)
        absorption = photo + compton * transfer + pair * (1 - 2 / k)
        table[..., index] = np.column_stack([photo + compton + pair, compton, pair, absorption])
    return table


def energy_absorption(kev: Array) -> Array:
    """cm²/g in soft tissue."""
    return np.asarray(np.interp(kev, PHOTON_KEV, photon_coefficients()[:, ABSORPTION, 0]))


def _klein_nishina(k: Array) -> tuple[Array, Array]:
    """cm² per electron, and the mean share of the energy that the electron takes."""
    cosines, weights = np.polynomial.legendre.leggauss(48)
    kept = 1 / (1 + k[:, None] * (1 - cosines))
    differential = np.pi * _ELECTRON_RADIUS_CM**2 * kept**2 * (kept + 1 / kept - 1 + cosines**2)
    return differential @ weights, (differential * (1 - kept)) @ weights / (differential @ weights)


def _pair_production(k: Array) -> Array:
    """cm² per atom and Z², by Maximon's series for the Bethe-Heitler cross-section near its threshold."""
    k = np.maximum(k, 2)
    series = np.polyval([29 / 960, 11 / 60, 23 / 40, 1 / 2, 1], (2 * k - 4) / (2 + k + 2 * np.sqrt(2 * k)))
    return np.asarray(_FINE_STRUCTURE * _ELECTRON_RADIUS_CM**2 * 2 * np.pi / 3 * (1 - 2 / k) ** 3 * series)


def radiation_yield(kev: Array) -> Array:
    """The share of an electron's energy that becomes bremsstrahlung in water: 0.36% at 1 MeV, 0.71% at 2 MeV."""
    return np.asarray(0.0036 * (kev / 1000) ** 0.9)


@cache
def electron_paths() -> tuple[Array, Array]:
    """For each of `ELECTRON_KEV`, the range in water in g/cm², and how many transport mean free paths that is."""
    tau = ELECTRON_KEV / ELECTRON_MASS_KEV
    momentum2 = tau * (tau + 2)
    beta2, molecules = momentum2 / (tau + 1) ** 2, _AVOGADRO / 18.015
    scale = 2 * np.pi * _ELECTRON_RADIUS_CM**2 * molecules / beta2
    # Bethe's formula as in ICRU Report 37, with I = 75 eV and Sternheimer's density effect for water.
    x = np.log10(momentum2) / 2
    polarisation = np.where(x > 0.24, 4.606 * x - 3.5017 + 0.09116 * np.maximum(2.8004 - x, 0) ** 3.4773, 0)
    moller = 1 - beta2 + (tau**2 / 8 - (2 * tau + 1) * np.log(2)) / (tau + 1) ** 2
    logarithm = np.log(tau**2 * (tau + 2) / 2 / (0.075 / ELECTRON_MASS_KEV) ** 2)
    stopping = 10 * scale * ELECTRON_MASS_KEV * (logarithm + moller - polarisation)
    # Rutherford scattering with Molière's screening, and the first correction for spin.
    scattering = np.zeros_like(tau)
    for z, atoms in ((1, 2), (8, 1)):
        screening = 1.7e-5 * z ** (2 / 3) * (1.13 + 3.76 * (_FINE_STRUCTURE * z) ** 2 / beta2) / momentum2
        scattering += atoms * z * (z + 1) * scale / momentum2 * (np.log1p(1 / screening) - 1 / (1 + screening) - beta2)
    lengths = np.gradient(ELECTRON_KEV) / stopping
    ranges = np.cumsum(lengths) - lengths / 2 + 0.55 * ELECTRON_KEV[0] / stopping[0]
    return ranges, np.cumsum(lengths * scattering) - lengths * scattering / 2
