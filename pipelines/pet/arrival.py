"""Whether the tracer arrives when the injection time says. A header's time is often that of the dose's assay."""

import numpy as np

from tracermap.imaging.errors import InputError
from tracermap.imaging.grid import Array
from tracermap.imaging.timeline import Timeline
from tracermap.kinetics.core.curves import Curves
from tracermap.kinetics.core.frames import Frames
from tracermap.kinetics.inputs.function import InputFunction
from tracermap.pipelines.engine.image import TimedImage

_AFTER_INJECTION_MIN, _AFTER_BLOOD_MIN = 1.5, 1.25
"""By then tracer has reached every organ, also through a long line."""
_STEEPEST = 3
"""Tissue fills as the first power of time after a bolus, and as the second during an infusion."""
_EMPTY, _STILL_FILLING, _LONGEST_ASSAY_MIN = 0.2, 0.7, 15
_SLICES = 8


def field_curve(image: TimedImage[Frames]) -> Curves[Frames]:
    """Of some whole slices of the bed that was scanned first. A mask's own tissue may fill late, as a bladder does."""
    segment = min(image.segments, key=lambda segment: segment.timing.start[0])
    slices = np.unique(np.linspace(segment.slices.start, segment.slices.stop, _SLICES + 2)[1:-1].astype(int))
    sums = np.array([image.voxels.read(slice(z, z + 1)).sum(axis=(1, 2, 3)) for z in slices.tolist()])
    if not np.isfinite(sums).all():
        sums = np.array([np.nansum(image.voxels.read(slice(z, z + 1)), axis=(1, 2, 3)) for z in slices.tolist()])
    return Curves(sums.T, segment.timing)


def check_arrival(curves: Curves[Frames], timeline: Timeline, blood: InputFunction | None) -> bool:
    """Whether it applied. Blood that is as late shares the scan's clock; without it, only a file's time is doubted."""
    origin = timeline.facts.origins.get("injection time", "")
    if blood is None and ("--" in origin or origin.startswith("convention")):
        return False
    frames, curve = curves.timing, np.nansum(curves.values, axis=1)
    expected = _AFTER_INJECTION_MIN if blood is None else max(_onset(blood), 0) + _AFTER_BLOOD_MIN
    if (frame := _arrival_frame(frames, curve, expected)) is not None:
        when = f"only about {frames.mid[frame]:.0f} min after"
    elif blood is None and curve[frames.end < -0.5].max(initial=0) > _STILL_FILLING * curve[frames.start < 5].max(
        initial=0
    ):
        when = "before"
    else:
        return True
    raise InputError(
        timeline.facts.source,
        f"tracer arrives {when} its injection time ({origin}), which may be that of the dose's assay. "
        "Give the true one with --injected-at, as a clock time or from the start of the scan, as in --injected-at=0s.",
    )


def _onset(blood: InputFunction) -> float:
    return float(blood.curve.time[np.argmax(blood.curve.value >= 0.05 * blood.curve.value.max())])


def _arrival_frame(frames: Frames, curve: Array, expected: float) -> int | None:
    """The last frame that holds too little, against a later one, for tracer that had arrived by the expected minute."""
    level, since = np.maximum.accumulate(np.maximum(curve, 0)), np.maximum(frames.mid - expected, 1e-6)
    least = np.minimum((since[:, None] / since) ** _STEEPEST, _EMPTY)
    least[0] = np.minimum((since[0] / since) ** _STEEPEST, _STILL_FILLING)
    is_too_empty = (level[:, None] < np.triu(least, 1) * level).any(axis=1) & (since > 0.5)
    if frames.mid[0] > _LONGEST_ASSAY_MIN and not is_too_empty[1:].any():
        return None  # one faulty frame explains that better
    return int(np.flatnonzero(is_too_empty)[-1]) if is_too_empty.any() else None
