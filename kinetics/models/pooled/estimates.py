"""From what was found for a curve, whether of a region or a voxel, to its values, deviations and status."""

from dataclasses import dataclass

import numpy as np

from tracermap.kinetics.core.contract import Fit
from tracermap.kinetics.core.curves import Array
from tracermap.kinetics.core.frames import Frames
from tracermap.kinetics.core.status import Status
from tracermap.kinetics.inputs.vascular import shows_bolus
from tracermap.kinetics.models.pooled.settings import PooledSettings
from tracermap.kinetics.models.pooled.tissue import FromReference, Tissue
from tracermap.kinetics.study import PetStudy
from tracermap.kinetics.vessels.arrival import Arrival, reported, tissue_share


@dataclass(frozen=True)
class Reversible:
    """Values are per mL of image, and variances are those of their logarithms."""

    value: Array
    """DV or DVR."""
    shape_variance: Array
    amplitude_variance: Array | float
    k1: Array
    k1_variance: Array
    volume: Array
    delay: Array
    observed: Array
    """The share of DV that has shown itself by the end of the scan."""
    trapped: Array
    """Whether the curve is too likely to be as good as trapped."""


def of_reversible(found: Reversible, tissue: Tissue, frames: Frames, settings: PooledSettings) -> Fit:
    variance = found.shape_variance + found.amplitude_variance
    if isinstance(tissue, FromReference):
        main, value = "dvr", found.value
        values = {"dvr": value, "dvr_sd": np.hypot(value * np.sqrt(variance), tissue.added_sd(value))}
    else:
        share = tissue_share(found.volume)
        main, value, k1 = "dv", found.value / share, found.k1 / share
        values = {"dv": value, "dv_sd": value * np.sqrt(variance), "k1": k1, "k1_sd": k1 * np.sqrt(found.k1_variance)}
        values |= reported(tissue.vessels.study, frames, found.volume, found.delay)
    is_short = frames.end[-1] < settings.short_scan
    undetermined = (
        found.trapped
        | (found.shape_variance > settings.widest_log_sd**2)
        | (found.observed < (settings.settled_share if is_short else tissue.least_observed))
        | ~(value > 0)
    )
    # The bolus still tells K1, blood volume and delay.
    return Fit.of(values).flag(undetermined, Status.UNDETERMINED, keep=values.keys() - {main, f"{main}_sd"})


def of_trapped(
    arrival: Arrival,
    study: PetStudy,
    frames: Frames,
    settings: PooledSettings,
    scale: Array | float = 1.0,
    scale_variance: Array | float = 0.0,
) -> Fit:
    """`scale` is the factor on Ki and K1 for a voxel's own amplitude, and `scale_variance` that of its logarithm."""
    variance = scale_variance + settings.trapped_sd**2
    # Without the bolus, K1 would only be the prior's.
    per_tissue = scale / tissue_share(arrival.volume) * (1 if shows_bolus(frames) else np.nan)
    values = {
        "ki": scale * arrival.ki,
        "ki_sd": scale * np.sqrt(arrival.ki_sd**2 + arrival.ki**2 * variance),
        "k1": per_tissue * arrival.k1,
        "k1_sd": per_tissue * np.sqrt(arrival.k1_sd**2 + arrival.k1**2 * variance),
    }
    return Fit.of(values | reported(study, frames, arrival.volume, arrival.delay))
