"""The voxels of therapy scans that are fitted when the user gives no mask."""

from collections.abc import Callable

import numpy as np

from tracermap.dosimetry.time_activity.study import Schedule
from tracermap.imaging.grid import Array
from tracermap.imaging.voxels import Voxels
from tracermap.pipelines.engine.image import TimedImage
from tracermap.pipelines.engine.masking import holding_activity

_ALWAYS_KEPT = 1e-8
"""Of the injection per mL: about a thousandth of what it would give if it spread evenly through a patient."""


def scan_weights(hours: Array, decay_rate: float) -> Array:
    """They make the scans' mean without physical decay, and do not depend on what the scans hold."""
    return np.asarray(np.exp(np.minimum(decay_rate * hours, 10)) / len(hours))


def holding_any_tissue(image: TimedImage[Schedule], summed: Voxels, spread: Array) -> Callable[[slice, Array], Array]:
    """Background is judged against the bright parts, but a full bladder must not make dim tissue pass for it."""
    is_bright_enough = holding_activity(image, summed, spread)
    return lambda slices, values: is_bright_enough(slices, values) | (values > _ALWAYS_KEPT)
