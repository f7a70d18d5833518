"""Whole blood from the image: the user's vessel or the aorta, corrected for spill."""

import numpy as np

from tracermap.imaging.errors import InputError
from tracermap.imaging.grid import Array
from tracermap.imaging.partial_volume.vessel import GROWTH, Vessel
from tracermap.imaging.partial_volume.window import Window
from tracermap.imaging.regions import Region, common_box, relative
from tracermap.kinetics.core.frames import Frames
from tracermap.kinetics.inputs.bolus import first_pass_weights, has_bolus, misses_bolus
from tracermap.kinetics.inputs.noninvasive import ScannedBlood
from tracermap.pipelines.engine.image import TimedImage
from tracermap.pipelines.pet.aorta import find_aorta
from tracermap.pipelines.pet.image import mean_curve
from tracermap.pipelines.results.pet import ImageInput
from tracermap.pipelines.results.record import Record

_GUESS_VOXELS = 2.0
_USUAL_FWHM_MM, _CLINICAL_VOXEL_MM = 5.5, 1.2
_MARGIN, _MOST_VOXELS = GROWTH + 2.5, 500_000
"""The margin is in FWHM."""
_LEAST_RECOVERY = {True: 0.55, False: 0.82}
"""Where the FWHM is known, and where it is not. A narrower vessel looks like a wider one in a sharper image."""
_LEAST_SD, _SPILL_SD = 0.015, {True: 0.15, False: 0.6}
"""The scale's deviation, and the share of the correction that adds to it, likewise."""
_LIKE_THE_AORTA = 0.65, 1.6
"""The limits of a vessel's peak, as a share of the aorta's."""


def read_image_input(
    image: TimedImage[Frames], drawn: Region | None, source: str, fwhm_mm: tuple[float, ...] | None, record: Record
) -> tuple[ScannedBlood, ImageInput]:
    """Without a `drawn` region, the aorta is looked for. `source` is what the user called it."""
    aorta = find_aorta(image)
    if (region := drawn or aorta) is None:
        raise InputError(
            f"--blood {source}",
            "no aorta is to be seen: the first minutes show no bolus in a vessel over 14 mm wide and 6 cm long. Give "
            "--blood a mask of a vessel, or arterial samples.",
        )
    curve = mean_curve(image, region)
    frames, means = curve.timing, curve.values[:, 0]
    is_early = not misses_bolus(frames, means)
    if is_early and not has_bolus(frames, means):
        return ScannedBlood(frames, means, 0.0), ImageInput(frames, means, means, region)  # the input refuses it
    weights = first_pass_weights(frames, means) if is_early else frames.duration / frames.duration.sum()
    window, vessel = _modelled(image, region, weights, fwhm_mm, stands_out=is_early)
    measured, corrected = vessel.curves(np.nan_to_num(window.read(image.voxels, f)) for f in range(len(frames)))
    is_resolved = vessel.recovery > _LEAST_RECOVERY[fwhm_mm is not None]
    if drawn and aorta and is_resolved:
        _require_arterial(corrected, drawn, aorta, image, source)
    core = _on_image(vessel, window)
    record.note(input_voxels=core.size, input_recovery=round(vessel.recovery, 3))
    found = "" if drawn else " The aorta was found as the long, round vessel that the bolus reached after the heart."
    record.step(
        f"The input is the mean of {core.size} voxels in the middle of the vessel. At a resolution of "
        f"{vessel.fwhm_mm.mean():.1f} mm they show {vessel.recovery:.0%} of its concentration, and were corrected for "
        f"spill-out and spill-in.{found}"
    )
    relative_sd = float(np.hypot(_LEAST_SD, _SPILL_SD[fwhm_mm is not None] * (1 / vessel.recovery - 1)))
    scanned = ScannedBlood(frames, corrected, relative_sd, is_resolved)
    return scanned, ImageInput(frames, measured, corrected, core, vessel.recovery)


def _modelled(
    image: TimedImage[Frames], region: Region, weights: Array, fwhm_mm: tuple[float, ...] | None, *, stands_out: bool
) -> tuple[Window, Vessel]:
    """`weights` sum the frames into the picture that shows the vessel."""
    voxel = float(np.mean(image.grid.spacing))
    guess = max(_GUESS_VOXELS * voxel, _USUAL_FWHM_MM * (voxel > _CLINICAL_VOXEL_MM))
    widths = np.full(3, guess) if fwhm_mm is None else np.array(fwhm_mm)
    window = Window.around(region.box, image.grid, _MARGIN * float(widths.mean()), _MOST_VOXELS)
    picture = sum(float(weights[f]) * window.read(image.voxels, f) for f in np.flatnonzero(weights).tolist())
    mask, is_known = window.shares(region), fwhm_mm is not None
    return window, Vessel.of(mask, np.asarray(picture), window.grid, widths, is_known=is_known, stands_out=stands_out)


def _require_arterial(curve: Array, drawn: Region, aorta: Region, image: TimedImage[Frames], source: str) -> None:
    """Lung, spleen and veins have a bolus too, but not the aorta's."""
    shared = common_box(drawn.box, aorta.box)
    overlap = np.sum(drawn.inside[relative(shared, drawn.box)] & aorta.inside[relative(shared, aorta.box)])
    if overlap > min(drawn.size, aorta.size) / 2:
        return
    # The mean of the whole aorta misses about a fifth of its peak.
    share = 0.8 * curve.max() / mean_curve(image, aorta).values.max()
    if not _LIKE_THE_AORTA[0] < share < _LIKE_THE_AORTA[1]:
        raise InputError(
            f"--blood {source}",
            f"it holds no arterial bolus: its peak is {share:.2g} times that of the aorta in this image. Check the "
            "mask, or give --blood auto.",
        )


def _on_image(vessel: Vessel, window: Window) -> Region:
    core = vessel.core.within(tuple(slice(0, n) for n in window.grid.shape)) > 0
    return Region.of("blood", 0, window.placed(core, window.seen[0], False), (window.seen[0].start, 0, 0))
