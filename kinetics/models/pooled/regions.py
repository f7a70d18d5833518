"""Regional curves, each fitted with its own noise, delay and blood volume.

All that a curve borrows is the size of the model's error, and only from curves that look like it.
"""

from dataclasses import dataclass, fields

import numpy as np

from tracermap.kinetics.core.curves import Array, Curves
from tracermap.kinetics.core.frames import Frames
from tracermap.kinetics.models.pooled.projection import drift
from tracermap.kinetics.models.pooled.region_cells import Averages, average_shapes
from tracermap.kinetics.models.pooled.settings import PooledSettings
from tracermap.kinetics.vessels.regions import later, region_noise

_CURVES_AT_ONCE, _MOST_PEERS = 128, 256


@dataclass(frozen=True)
class Supply:
    """What feeds each curve, and how sure that is."""

    unit: Array
    """(curves, frames, RATES): the one-tissue curves whose DV is 1."""
    blood: Array
    """(curves, frames)"""
    volume: Array
    volume_sd: Array
    delay_sd: Array


@dataclass(frozen=True)
class RegionPosterior:
    shapes: Averages
    volume: Array
    volume_sd: Array
    delay_change: Array
    """Minutes to add to the delay of the supply."""
    model_error: Array
    signal: Array
    """The curve's size, in standard deviations of its noise."""


def average_regions(curves: Curves[Frames], supply: Supply, settings: PooledSettings) -> RegionPosterior:
    pieces = [slice(first, first + _CURVES_AT_ONCE) for first in range(0, curves.count, _CURVES_AT_ONCE)]
    parts = [
        _at_each_error(curves.with_values(curves.values[:, piece]), _part(supply, piece), settings) for piece in pieces
    ]
    found = {name: np.concatenate([part[name] for part in parts], axis=-1) for name in parts[0]}
    weights = _error_weights(curves, found["log_evidence"], settings)
    mean = {name: np.einsum("e...c,ec->...c", values, weights) for name, values in found.items()}
    shapes = Averages(**{each.name: mean[each.name] for each in fields(Averages)})
    errors = np.array(settings.region_errors) @ weights
    return RegionPosterior(shapes, mean["volume"], mean["volume_sd"], mean["delay_change"], errors, mean["signal"])


def _part(supply: Supply, piece: slice) -> Supply:
    return Supply(**{name: values[piece] for name, values in vars(supply).items()})


def _at_each_error(curves: Curves[Frames], supply: Supply, settings: PooledSettings) -> dict[str, Array]:
    """Everything about each curve, with the sizes of the model's error as a first axis."""
    frames, noise = curves.timing, region_noise(curves, supply.unit, supply.blood)
    level, tissue = np.abs(noise.level.T), curves.values.T - supply.volume[:, None] * supply.blood
    slope = later(noise.level, frames)
    vascular = np.stack([supply.volume_sd * supply.blood.T, supply.delay_sd * slope]).T
    # An empty column has no noise, and its errors still need an inverse.
    size = np.maximum(level.max(axis=1), np.abs(vascular).max(axis=(1, 2)))
    floor = (settings.least_region_noise * size[:, None]) ** 2 + 1e-30
    known = vascular @ vascular.transpose(0, 2, 1) + (noise.variance.T + floor)[..., None] * np.eye(len(frames))
    smooth = drift(frames, settings)
    # No sample of blood has quite the shape of the bolus that reaches the tissue.
    rough = (settings.rough_share * level) ** 2 + (settings.bolus_jitter * slope.T) ** 2
    rough += (settings.bolus_share * supply.volume[:, None] * supply.blood) ** 2
    pattern = level[:, None] * level[..., None] * (smooth @ smooth.T) + rough[..., None] * np.eye(len(frames))
    precision = 1 / (noise.variance + floor.T)
    signal = np.sum(curves.values * level.T * precision, axis=0) / np.sqrt(np.sum(level.T**2 * precision, axis=0))
    found = []
    for error, penalty in zip(settings.region_errors, settings.region_penalties, strict=True):
        root = np.linalg.cholesky(known + error**2 * pattern)
        whiten = np.linalg.inv(root)
        unit, target, moves = whiten @ supply.unit, (whiten @ tissue[..., None])[..., 0], whiten @ vascular
        shapes = average_shapes(unit, target, float(frames.end[-1]), penalty, settings)
        residual = target - np.einsum("cfr,rc->cf", unit, shapes.spectrum)
        volume_change, delay_change = np.einsum("cf,cfv->vc", residual, moves)
        found.append(
            vars(shapes)
            | {
                "log_evidence": shapes.log_evidence - np.log(np.diagonal(root, axis1=1, axis2=2)).sum(axis=1),
                "volume": supply.volume + supply.volume_sd * volume_change,
                "volume_sd": supply.volume_sd,
                "delay_change": supply.delay_sd * delay_change,
                "signal": signal,
            }
        )
    return {name: np.array([each[name] for each in found]) for name in found[0]}


def _error_weights(curves: Curves[Frames], log_evidence: Array, settings: PooledSettings) -> Array:
    """The probability (errors, curves) of each size of the model's error.

    Most of that error is the input's, which like curves share, and a noisy curve cannot measure it alone.
    """
    shapes = curves.values * np.sqrt(curves.timing.duration)[:, None]
    size = np.linalg.norm(shapes, axis=0) + 1e-300
    shapes = shapes / size
    peers = np.argsort(size)[np.unique(np.linspace(0, curves.count - 1, _MOST_PEERS).round().astype(int))]
    likeness = np.exp(-(((2 - 2 * shapes[:, peers].T @ shapes) / settings.like_curves**2) ** 2))
    likeness[np.arange(len(peers)), peers] = 0
    evidence = np.nan_to_num(log_evidence - log_evidence.max(axis=0))
    # No one peer may outweigh the others, nor all of them a curve that knows better.
    borrowed = np.maximum(evidence[:, peers], -settings.most_borrowed) @ likeness
    borrowed *= np.minimum(settings.independent_peers / (likeness.sum(axis=0) + 1e-9), 1)
    total = evidence + borrowed + np.log(settings.region_error_prior)[:, None]
    weights = np.exp(total - total.max(axis=0))
    return np.asarray(weights / weights.sum(axis=0))
