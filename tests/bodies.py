"""A head with its own MR, and a trunk with its vessels. They share no code with the product."""

from dataclasses import dataclass

import nibabel
import numpy as np
from scipy import ndimage, signal
from scipy.spatial.transform import Rotation

from tests import studies

STEP = 1 / 240
MINUTES = np.arange(0, 61, STEP)
ENDS = np.cumsum([10] * 9 + [30] * 3 + [60] * 2 + [300] * 11)
SECONDS = np.column_stack([np.r_[0, ENDS[:-1]], ENDS])


def convolved(curve, rate):
    kept = np.exp(-rate * STEP)
    return signal.lfilter([STEP / 2, STEP / 2 * kept], [1, -kept], curve)


def arterial(delay_s=0.0, spread_s=5.0, fast=4.0):
    since = np.maximum(MINUTES - 0.3 - delay_s / 60, 0)
    feng = (425 * since - 21.4) * np.exp(-fast * since) + 11 * np.exp(-0.12 * since) + 10.4 * np.exp(-0.0104 * since)
    return 1000 * convolved(np.maximum(feng, 0), 60 / spread_s) * 60 / spread_s


def frame_means(curve, seconds=SECONDS):
    return np.array([curve[(start <= MINUTES * 60) & (end > MINUTES * 60)].mean() for start, end in seconds])


def blood_table(curve=None, seconds=None):
    seconds = np.r_[0:120:2, 150, 180, 240:3601:120] if seconds is None else np.asarray(seconds)
    values = np.interp(seconds / 60, MINUTES, arterial() if curve is None else curve)
    return {"time [s]": seconds, "plasma [Bq/mL]": values, "whole blood [Bq/mL]": values / 1.1}


def centred(shape, mm):
    return nibabel.affines.from_matvec(np.eye(3) * mm, -(np.array(shape) - 1) * mm / 2)


def axes(shape, mm):
    return np.ix_(*[(np.arange(n) - (n - 1) / 2) * mm for n in shape])


def ellipsoid(grid, centre, radii):
    return (
        sum(
            ((axis - at) / radius) ** 2
            for axis, at, radius in zip(grid, centre, np.broadcast_to(radii, 3), strict=True)
        )
        < 1
    )


def halved(fine):
    return fine.reshape([n for side in fine.shape for n in (side // 2, 2)]).mean(axis=(1, 3, 5))


def scanned(labels, curves, mm, fwhm_mm, noise, seed=0, affine=None):
    """`labels` are twice as fine as the image, and `curves` holds the continuous curve of each."""
    sigma, rng = fwhm_mm / 2.3548 / mm, np.random.default_rng(seed)
    image = sum(
        ndimage.gaussian_filter(halved(labels == label), sigma, mode="nearest")[..., None] * frame_means(curve)
        for label, curve in curves.items()
    )
    image += noise * np.sqrt(image * image.max() / np.diff(SECONDS)[:, 0]) * rng.normal(size=image.shape)
    sidecar = studies.sidecar(SECONDS) | {"TracerRadionuclide": "F18"}
    return nibabel.Nifti1Image(
        image.astype("f4"), centred(image.shape[:3], mm) if affine is None else affine, extra=sidecar
    )


def pose(degrees, millimetres):
    return nibabel.affines.from_matvec(Rotation.from_euler("xyz", degrees, degrees=True).as_matrix(), millimetres)


HEAD_DV = {1: 6.0, 2: 8.0, 3: 2.5, 4: 14.0, 5: 10.0, 6: 4.0}
"""Left and right cortex, white matter, two nuclei and the cerebellum."""
_SCALP = 9


@dataclass
class Head:
    pet: nibabel.Nifti1Image
    mr: nibabel.Nifti1Image
    labels: nibabel.Nifti1Image
    to_pet: np.ndarray

    def error_mm(self, found, of_anatomy=None):
        """`of_anatomy` is how the MR's header was moved."""
        points = nibabel.affines.apply_affine(self.labels.affine, np.argwhere(self.labels.get_fdata())[::50])
        whole = found if of_anatomy is None else found @ of_anatomy
        return np.linalg.norm(np.c_[points, np.ones(len(points))] @ (whole - self.to_pet).T, axis=1).mean()


def head(fwhm_mm=7.0, seed=0):
    """A folded cortex around white matter, in a scalp that takes up tracer and has no label."""
    shape, mm = (76, 88, 68), 1.5
    x, y, z = grid = axes(shape, mm)
    folds = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=shape), 3)
    radius = np.sqrt((x / 40) ** 2 + (y / 49) ** 2 + (z / 34) ** 2)
    labels = np.select([radius < 0.8 + 0.08 * folds / folds.std(), radius < 1], [3, 1 + (x > 0)]) * (radius < 1)
    labels[(radius > 1.18) & (radius < 1.32)] = _SCALP
    labels[ellipsoid(grid, (-12, 12, 2), (6, 10, 7))], labels[ellipsoid(grid, (13, 4, 6), 7)] = 4, 5
    labels[ellipsoid(grid, (0, -26, -17), (22, 15, 11))] = 6
    curves = {label: 0.3 * convolved(arterial(), 0.3 / dv) for label, dv in (HEAD_DV | {_SCALP: 1.5}).items()}
    to_pet = pose((7, -5, 9), (8, -11, 6))
    pet = scanned(labels, curves, 2 * mm, fwhm_mm, 0.1, seed, to_pet @ centred(np.array(shape) // 2, 2 * mm))
    mr = np.array([5, 60, 60, 110, 75, 80, 65, 0, 0, 140], "f4")[labels] + np.random.default_rng(seed).normal(
        0, 3, shape
    )
    images = (nibabel.Nifti1Image(each, centred(shape, mm)) for each in (mr, (labels % _SCALP).astype("u1")))
    return Head(pet, *images, to_pet)


def trapped(k1, k2, k3, volume, delay_s):
    """An FDG curve, and its Ki."""
    plasma, ki = arterial(delay_s), k1 * k3 / (k2 + k3)
    tissue = ki * convolved(plasma, 0) + (k1 - ki) * convolved(plasma, k2 + k3)
    return (1 - volume) * tissue + volume * plasma / 1.1, (1 - volume) * ki


MUSCLE, LIVER, LESION, SPLEEN, HEART, VEIN, AORTA = range(1, 8)
_TISSUES = {
    MUSCLE: (0.03, 0.25, 0.016, 0.01, 12),
    LIVER: (0.65, 0.75, 0.003, 0.02, 10),
    LESION: (0.3, 0.5, 0.2, 0.05, 4),
    SPLEEN: (1.3, 2.3, 0.006, 0.08, 4),
}
TRUNK_KI = {label: trapped(*rates)[1] for label, rates in _TISSUES.items()}
TRUNK_SHAPE, TRUNK_MM = (88, 64, 80), 2.0
LESION_AT = (-42, -14, 10)
"""With a radius of 14 mm, it touches an aorta of the usual width."""


def trunk(aorta_mm=24.0, vein=None, fwhm_mm=7.0, seed=0):
    """The PET, and its labels at twice the resolution. `vein` is the curve of a vena cava beside the aorta."""
    x, y, z = grid = axes(TRUNK_SHAPE, TRUNK_MM)
    labels = ellipsoid(grid, (0, 0, 0), (80, 56, 1e4)) * MUSCLE
    labels[ellipsoid(grid, (48, 14, -30), (26, 28, 40))] = LIVER
    labels[ellipsoid(grid, (-48, 18, -42), (18, 18, 26))] = SPLEEN
    labels[ellipsoid(grid, LESION_AT, 14)], labels[ellipsoid(grid, (-8, 24, 45), 25)] = LESION, HEART
    if vein is not None:
        labels[ellipsoid(grid, (14, -12, 0), (11, 11, 1e4))] = VEIN
    labels[((x + 15 - z / 25) ** 2 + (y + 18) ** 2 < aorta_mm**2 / 4)] = AORTA
    curves = {label: trapped(*rates)[0] for label, rates in _TISSUES.items()}
    curves |= {HEART: arterial(-2) / 1.1, AORTA: arterial() / 1.1} | ({} if vein is None else {VEIN: vein})
    pet = scanned(labels, curves, 2 * TRUNK_MM, fwhm_mm, 0.15, seed)
    return pet, nibabel.Nifti1Image(labels.astype("u1"), centred(TRUNK_SHAPE, TRUNK_MM))
