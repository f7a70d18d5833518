"""A trunk for dynamic FDG PET, with an aorta to take the input from. It uses none of the fitting code."""

import numpy as np

from tracermap.imaging.grid import Array
from tracermap.pipelines.demo.painting import centred_affine, coordinates, inside, noisy, painted
from tracermap.pipelines.demo.phantoms import Phantom, tissue_curves

FRAME_SECONDS = np.repeat([5, 10, 30, 120, 300], [12, 6, 6, 5, 9])
TISSUES = {
    "muscle": (0.03, 0.25, 0.03, 0.02, 14),
    "liver": (0.65, 0.75, 0.004, 0.05, 10),
    "myocardium": (0.6, 1.2, 0.06, 0.15, 2),
    "spine": (0.2, 0.6, 0.025, 0.03, 6),
    "lesion": (0.25, 0.35, 0.08, 0.05, 6),
    "ventricle": (0, 1, 1, 1, -2),
    "aorta": (0, 1, 1, 1, 0),
}
"""K1, k2 and k3, the share of blood, and the seconds by which the bolus comes after the aorta's."""
VESSELS = ("ventricle", "aorta")
INJECTED_MBQ, PLASMA_RATIO = 250.0, 1.1


def plasma(minutes: Array) -> Array:
    """Feng's model, with a bolus that has spread as it does in the aorta."""
    t = np.maximum(minutes - 0.3, 0)
    return np.asarray(1e3 * ((1100 * t - 17) * np.exp(-4.1 * t) + 9 * np.exp(-0.12 * t) + 8 * np.exp(-0.0104 * t)))


def trunk(shape: tuple[int, int, int] = (76, 56, 84), seed: int = 0) -> Phantom:
    """An hour of F-18 in 4 mm voxels. The truth is Ki per mL of image."""
    rng, labels, ends = np.random.default_rng(seed), _labels(shape), np.cumsum(FRAME_SECONDS)
    seconds = np.column_stack([ends - FRAME_SECONDS, ends])
    curves = np.transpose([_frame_means(tissue, seconds) for tissue in TISSUES.values()])
    spread = np.sqrt(1e3 * np.exp(0.0063 * seconds.mean(axis=1) / 60) / FRAME_SECONDS)
    image = np.array([noisy(rng, painted(curve, labels), each) for curve, each in zip(curves, spread, strict=True)])
    k1, k2, k3, blood, _ = np.transpose(list(TISSUES.values()))
    truth = painted((1 - blood) * k1 * k3 / (k2 + k3), labels)
    return Phantom(np.moveaxis(image, 0, -1), centred_affine(shape, 4.0), labels, list(TISSUES), truth, seconds)


def _frame_means(tissue: tuple[float, ...], seconds: Array) -> Array:
    *rates, blood, delay_s = tissue
    source = plasma((np.arange(seconds.max()) + 0.5 - delay_s) / 60)
    held = tissue_curves(np.array([[*rates, 0.0]]), source, 1 / 60)[:, 0]
    measured = (1 - blood) * (held[1:] + held[:-1]) / 2 + blood * source / PLASMA_RATIO
    return np.array([measured[first:last].mean() for first, last in seconds])


def _labels(shape: tuple[int, ...]) -> Array:
    x, y, z = coordinates(shape)
    shapes = {
        "muscle": inside(shape, (0, 0, 0), (0.9, 0.85, 4)),
        "liver": inside(shape, (0.4, 0.12, -0.1), (0.4, 0.5, 0.36)),
        "myocardium": inside(shape, (-0.25, 0.3, 0.45), (0.26, 0.34, 0.26)),
        "spine": inside(shape, (0, -0.6, 0), (0.11, 0.15, 9)),
        "lesion": inside(shape, (-0.5, -0.1, -0.5), (0.12, 0.16, 0.11)),
        "ventricle": inside(shape, (-0.25, 0.3, 0.45), (0.17, 0.22, 0.18)),
        "aorta": ((x + 0.14) / 0.085) ** 2 + ((y + 0.3) / 0.115) ** 2 + (z / 0.85) ** 20 < 1,
    }
    labels = np.zeros(shape, int)
    for label, name in enumerate(TISSUES, start=1):
        labels[shapes[name]] = label
    return labels
