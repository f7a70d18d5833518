"""A head for dynamic PET and a torso for Lu-177. They use none of the fitting code, so they can judge it.

Volumes are indexed (x, y, z) along right, anterior and superior, as nibabel's are. Activity is in Bq/mL.
"""

from dataclasses import dataclass

import numpy as np
from scipy import linalg, ndimage
from scipy.spatial.transform import Rotation

from tracermap.imaging.grid import Array
from tracermap.pipelines.demo.painting import (
    centred_affine,
    coordinates,
    inside,
    noisy,
    painted,
    scatter,
    tissue_variants,
)

FRAME_SECONDS = np.repeat([15, 30, 60, 180, 300, 600], [4, 8, 9, 2, 8, 3])
BRAIN = {
    "white matter": (0.12, 0.07, 0.03, 0.02),
    "left cortex": (0.25, 0.14, 0.02, 0.018),
    "right cortex": (0.22, 0.11, 0.05, 0.025),
    "striatum": (0.26, 0.12, 0.045, 0.016),
    "cerebellum": (0.27, 0.14, 0.02, 0.026),
    "lesion": (0.25, 0.1, 0.09, 0.02),
}
"""K1, k2, k3 and k4, of the size that PiB has."""
TORSO = {
    "background": (20, 60, 1.5, 4.0),
    "liver": (180, 75, -1, 0.8),
    "spleen": (420, 70, -1, 2.0),
    "kidneys": (480, 50, -1, 1.0),
    "lesion": (1400, 110, -1, 6.0),
}
"""kBq/mL and half-life (h) of the late phase; the early phase's amplitude relative to it, and its half-life."""
INJECTED_MBQ = 7400.0
_MOST_TORSO_VOXELS = 500_000
"""A larger torso has its concentrations lowered, since it would hold more than was injected."""


@dataclass(frozen=True)
class Phantom:
    image: Array
    """(x, y, z, frames or scans)."""
    affine: Array
    labels: Array
    names: list[str]
    """Of labels 1, 2, ..."""
    truth: Array
    """DV, or TIAc in h/mL."""
    seconds: Array
    """(frames, 2): starts and ends."""


def plasma(minutes: Array) -> Array:
    """Parent tracer after a bolus, in the form of Feng's model."""
    t = np.maximum(minutes - 0.3, 0)
    return np.asarray(1e3 * ((900 * t - 11.5) * np.exp(-4 * t) + 10 * np.exp(-0.22 * t) + 1.5 * np.exp(-0.014 * t)))


def parent_fraction(minutes: Array) -> Array:
    return np.asarray(0.2 + 0.8 / (1 + (np.maximum(minutes, 0) / 14) ** 1.6))


def blood_table(minutes: float = 90) -> dict[str, Array]:
    seconds = np.r_[np.arange(0, 120, 3), 135, 150, 180, 240, 300, 450, np.arange(600, minutes * 60 + 1, 600)]
    total = plasma(seconds / 60) / parent_fraction(seconds / 60) / 1000
    return {
        "time [s]": seconds,
        "plasma_radioactivity [kBq/mL]": total,
        "whole_blood_radioactivity [kBq/mL]": 0.8 * total,
        "metabolite_parent_fraction": parent_fraction(seconds / 60),
    }


def tissue_curves(rates: Array, source: Array, step: float) -> Array:
    """Step the two compartments' equations, for rows of K1 to k4. `source` is the input at each step's middle."""
    k1, k2, k3, k4 = rates.T
    system = np.zeros((len(rates), 3, 3))
    system[:, 0], system[:, 1, :2] = np.column_stack([-k2 - k3, k4, k1]), np.column_stack([k3, -k4])
    advance, state = linalg.expm(system * step), np.zeros((len(rates), 3))
    totals = np.zeros((len(source) + 1, len(rates)))
    for index, value in enumerate(source, start=1):
        state[:, 2] = value
        state = np.einsum("nij,nj->ni", advance, state)
        totals[index] = state[:, 0] + state[:, 1]
    return totals


def frame_curves(rates: Array, seconds: Array, delay_s: float = 0.0, blood_volume: float = 0.0) -> Array:
    """Frame means (frames, rows) of what a scanner sees of such tissue. Frames start and end on whole seconds."""
    minutes = (np.arange(seconds.max()) + 0.5 - delay_s) / 60
    tissue = tissue_curves(rates, plasma(minutes), 1 / 60)
    blood = 0.8 * plasma(minutes) / parent_fraction(minutes)
    measured = (1 - blood_volume) * (tissue[1:] + tissue[:-1]) / 2 + blood_volume * blood[:, None]
    return np.array([measured[first:last].mean(axis=0) for first, last in seconds.astype(int)])


def head(
    shape: tuple[int, int, int] = (56, 64, 44),
    *,
    seed: int = 0,
    noise: float = 2.0,
    minutes: float = 90,
    rates: Array | None = None,
    delay_s: float = 8.0,
    blood_volume: float = 0.04,
) -> Phantom:
    """Dynamic C-11 PET in 2.5 mm voxels. `noise` is Sc of Guo et al., whose equation 20 it follows."""
    rng, labels = np.random.default_rng(seed), _head_labels(shape)
    variants = np.array(list(BRAIN.values()) if rates is None else rates)[:, None] * scatter(rng, 4)
    index = tissue_variants(rng, labels)
    ends = np.cumsum(FRAME_SECONDS)
    seconds = np.column_stack([ends - FRAME_SECONDS, ends])[ends <= minutes * 60]
    k1, k2, k3, k4 = variants.reshape(-1, 4).T
    curves = frame_curves(variants.reshape(-1, 4), seconds, delay_s, blood_volume)
    spread = noise * np.sqrt(1e3 * np.exp(0.034 * seconds.mean(axis=1) / 60) / np.diff(seconds)[:, 0])
    image = np.array([noisy(rng, painted(curve, index), each) for curve, each in zip(curves, spread, strict=True)])
    truth = painted(k1 / k2 * (1 + k3 / np.where(k4 > 0, k4, np.nan)), index)
    return Phantom(np.moveaxis(image, 0, -1), centred_affine(shape, 2.5), labels, list(BRAIN), truth, seconds)


def head_mr(shape: tuple[int, int, int] = (56, 64, 44), seed: int = 0) -> Phantom:
    """A T1-weighted image of the head of that shape, in voxels half as wide, lying 9 mm and 5° away."""
    fine = tuple(2 * n - 1 for n in shape)
    labels = _head_labels(fine)
    signal = np.array([0, 900, 560, 560, 680, 640, 380], np.float32)[labels]
    signal[inside(fine, (0, 0, 0), (0.99, 0.99, 0.98)) & ~inside(fine, (0, 0, 0), (0.94, 0.95, 0.92))] = 1000
    signal = np.abs(ndimage.gaussian_filter(signal, 0.6) + np.random.default_rng(seed).normal(0, 20, fine))
    pose = np.eye(4)
    pose[:3] = np.c_[Rotation.from_euler("xyz", [4, -2, 2], degrees=True).as_matrix(), [3, -6, 6]]
    return Phantom(signal[..., None], pose @ centred_affine(fine, 1.25), labels, list(BRAIN), signal, np.zeros((1, 2)))


def _head_labels(shape: tuple[int, ...]) -> Array:
    x, y, z = coordinates(shape)
    labels = np.where(inside(shape, (0, 0, 0), (0.88, 0.9, 0.86)), np.where(x < 0, 2, 3), 0)
    labels[inside(shape, (0, 0.05, 0.1), (0.58, 0.62, 0.5))] = 1
    labels[
        inside(shape, (-0.25, 0.2, 0.05), (0.16, 0.28, 0.25)) | inside(shape, (0.25, 0.2, 0.05), (0.16, 0.28, 0.25))
    ] = 4
    labels[(labels > 0) & (y < -0.1) & (z < -0.3)] = 5
    labels[inside(shape, (-0.3, -0.32, 0.03), (0.13, 0.12, 0.16))] = 6
    return labels


def torso(
    shape: tuple[int, int, int] = (72, 52, 56),
    *,
    seed: int = 0,
    noise: float = 1.0,
    hours: tuple[float, ...] = (4, 24, 96, 168),
    shift_mm: float = 0.0,
    kinetics: Array | None = None,
) -> Phantom:
    """The activity present at each Lu-177 scan, in 4.8 mm voxels. The patient lies `shift_mm` away in later ones."""
    rng = np.random.default_rng(seed)
    labels = inside(shape, (0, 0, 0), (0.88, 0.8, 0.9)).astype(int)
    labels[inside(shape, (0.33, 0.12, 0.25), (0.42, 0.48, 0.4))] = 2
    labels[inside(shape, (-0.52, -0.15, 0.3), (0.17, 0.27, 0.24))] = 3
    for side, height in ((0.33, -0.36), (-0.3, -0.26)):
        labels[inside(shape, (side, -0.1, height), (0.15, 0.23, 0.25))] = 4
    labels[inside(shape, (0.42, 0.04, 0.28), (0.09, 0.125, 0.115))] = 5
    variants = np.array(list(TORSO.values()) if kinetics is None else kinetics)[:, None] * scatter(rng, 4) ** [
        1,
        1,
        0,
        1,
    ]
    (size, late, share, early), index = variants.reshape(-1, 4).T, tissue_variants(rng, labels)
    scans = []
    for number, time in enumerate(hours):
        scan = painted(1e3 * size * (0.5 ** (time / late) + share * 0.5 ** (time / early)), index)
        way = rng.normal(size=3)
        scan = ndimage.shift(scan, way / np.linalg.norm(way) * shift_mm / 4.8) if number and shift_mm else scan
        scans.append(np.maximum(noisy(rng, scan, noise * 2 * np.sqrt(1e3)), 0))
    truth = painted(size * (late + share * early) / np.log(2) / (INJECTED_MBQ * 1e3), index)
    seconds = np.array(hours)[:, None] * 3600.0 + [0, 900]
    dilution = np.float32(min(1, _MOST_TORSO_VOXELS / labels.size))
    image = np.moveaxis(np.array(scans) * dilution, 0, -1)
    return Phantom(image, centred_affine(shape, 4.8), labels, list(TORSO), truth * dilution, seconds)
