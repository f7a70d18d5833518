"""The regions' curves without partial volume, from the labels at their own resolution."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import chain

import numpy as np
from scipy.ndimage import gaussian_filter

from tracermap.imaging.errors import InputError
from tracermap.imaging.grid import Array, Grid
from tracermap.imaging.partial_volume.labelled_tissue import SHELLS, LabelledTissue
from tracermap.imaging.partial_volume.patches import Patch
from tracermap.imaging.partial_volume.products import Packed
from tracermap.imaging.partial_volume.transfer import Transfer
from tracermap.imaging.partial_volume.window import Window
from tracermap.imaging.regions import Region, enclosing_box
from tracermap.kinetics.core.frames import Frames
from tracermap.pipelines.engine.image import MaskedImage
from tracermap.pipelines.engine.scheduler import Engine
from tracermap.pipelines.options.resolution import Resolution
from tracermap.pipelines.pet.outlines import Drawing, Outlines
from tracermap.pipelines.results.record import Record

_BYTES_PER_VOXEL = 200
_FINEST_VOXELS = 12_000_000
_GUESS_VOXELS = 2.6
"""Images are reconstructed with about so many voxels to the FWHM."""
_MOST_MISDRAWN = 0.1
"""Of a region that is made of several labels."""
_NEAR_GUESS = 0.25
_MOST_LABELS = 1500
_RESOLUTION_ERROR = 0.08
"""Of the correction. It grows faster than the FWHM, which is known to about 5%."""
_LEAST_ERROR = 0.03
"""The blur is never quite Gaussian, and the tissue around a label never follows the shells."""
_MISFIT_ERROR, _WORST_MISFIT = 0.5, 0.3
"""The misfit is the root mean square of a region's smoothed residuals, over its level."""
_CITATION = "Sattarivand M, Kusano M, Poon I, Caldwell C. Phys Med Biol 2012;57:7101-7116."


@dataclass(frozen=True)
class Deblurred:
    """Curves without partial volume."""

    values: Array
    """(frames, curves)."""
    relative_sd: Array
    """What the correction itself leaves uncertain. It is NaN where an outline does not follow the tissue."""
    slices: Array
    """The slice at the middle of each, whose times it has."""


@dataclass(frozen=True)
class Correction:
    window: Window
    tissue: LabelledTissue
    transfer: Transfer
    weights: Array
    labels: Deblurred
    regions: Deblurred
    reference: Deblurred | None


def correct_curves(
    image: MaskedImage[Frames], outlines: Outlines, resolution: Resolution, engine: Engine, record: Record
) -> Correction:
    """Every label of the file takes part, whether it was chosen or not."""
    summed_on = partial(_modelled, image, outlines, int(engine.working_bytes / _BYTES_PER_VOXEL))
    fwhm = _estimated(summed_on, image.grid, record) if isinstance(resolution, str) else np.array(resolution)
    model = summed_on(float(fwhm.mean()))
    window, tissue, weights, transfer = model.window, model.tissue, model.weights, model.tissue.transfer(fwhm)
    shares = [Patch.of_region(region, model.factors, window.grid.shape) for region in model.regions]
    probes = [_mean_over(share, weights) for share in (*tissue.shares[: tissue.count], *shares)]
    contents = np.vstack([np.eye(tissue.count), *map(tissue.contents, model.regions)])
    frames = (np.nan_to_num(window.read(image.voxels, frame)) for frame in range(image.voxels.shape[0]))
    levels, residuals = transfer.solve_each(chain([model.summed], frames), weights, probes)
    # What the uniform labels leave unexplained stays in, so a region within a label keeps its own curve.
    curves = levels[:, : tissue.count] @ contents.T + residuals
    relative_sd = _relative_sd(model.summed, transfer.image(levels[0]), weights, probes, curves[0])
    errors = tissue.outline_errors(transfer, levels[0], model.summed, weights, fwhm)
    is_outlined = contents @ np.isinf(errors) < _MOST_MISDRAWN
    relative_sd = np.where(is_outlined, np.hypot(relative_sd, contents @ np.minimum(errors, 1)), np.nan)
    middles = [each.centre[0] if each.total > 0 else 0 for each in probes]
    slices = window.box[0].start + np.multiply(middles, window.factors[0])
    record.step(
        "Regions were corrected for partial volume by fitting all labels, at their own resolution, and shells of what "
        "lies around them to each frame. Maps were corrected with the labels' values.",
        _CITATION,
    )

    def part(first: int, last: int | None) -> Deblurred:
        return Deblurred(curves[1:, first:last], relative_sd[first:last], slices[first:last])

    end = tissue.count + len(outlines.regions)
    reference = part(end, None) if outlines.reference else None
    return Correction(window, tissue, transfer, weights, part(0, tissue.count), part(tissue.count, end), reference)


@dataclass(frozen=True)
class _Model:
    window: Window
    tissue: LabelledTissue
    factors: tuple[int, ...]
    regions: list[Region]
    """On the finer grid, with the reference last."""
    summed: Array
    weights: Array


def _modelled(image: MaskedImage[Frames], outlines: Outlines, most_voxels: int, fwhm_mm: float) -> _Model:
    assert outlines.labels is not None
    drawn = [part for part in [*outlines.labels.mask.parts, outlines.reference] if part and part.size]
    window = Window.around(enclosing_box(part.box for part in drawn), image.grid, SHELLS[-1] * fwhm_mm, most_voxels)
    factors = _fineness(outlines.labels, window.grid)
    labels = outlines.labels.mask.on(window.subdivided(outlines.labels.grid, factors))
    parts, regions = sorted((part for part in labels.parts if part.size), key=lambda part: -part.size), labels.regions
    if len(parts) > _MOST_LABELS:
        raise InputError(
            labels.source, f"it has over {_MOST_LABELS} labels to correct. Merge some, or drop --resolution."
        )
    if (own := outlines.reference_outline) and own.drawing is outlines.labels:
        regions = [*regions, own.among(labels, "reference")]
    elif own:
        # A reference that is drawn apart from the labels is a compartment only where they leave a gap.
        reference = own.among(own.drawing.mask.on(window.subdivided(own.drawing.grid, factors)), "reference")
        parts, regions = [reference, *parts], [*regions, reference]
    tissue = LabelledTissue.of(parts, window.subdivided(image.grid, factors), factors, fwhm_mm)
    summed = window.read(image.summed, 0)
    weights = (tissue.near & np.isfinite(summed)).astype(np.float32)
    return _Model(window, tissue, factors, regions, np.nan_to_num(summed), weights)


def _estimated(modelled: Callable[[float], _Model], grid: Grid, record: Record) -> Array:
    guess = _GUESS_VOXELS * float(np.mean(grid.spacing))
    for _ in range(2):
        model = modelled(guess)
        if (found := model.tissue.resolution(model.summed, model.weights, guess)) is None:
            raise InputError(
                "--resolution",
                "it could not be estimated, since the regions follow no clear edge in the image. Give the FWHM, as in "
                "--resolution 6mm.",
            )
        # The shells' widths follow the guess, and should be about right.
        if abs(np.log(found / guess)) < _NEAR_GUESS:
            break
        guess = found
    record.set("resolution", f"{found:.1f}mm", "estimated")
    record.step(f"The labels' edges showed a resolution of {found:.1f} mm.")
    return np.full(3, found)


def _mean_over(share: Patch, weights: Array) -> Patch:
    seen = share.values * weights[share.box]
    return Patch(share.box, seen / (float(seen.sum()) or np.nan))


def _relative_sd(summed: Array, fitted: Array, weights: Array, probes: list[Patch], corrected: Array) -> Array:
    """From how much was corrected, and from how badly uniform labels explain each region's voxels."""
    whole = tuple(slice(0, n) for n in summed.shape)
    misfit = gaussian_filter((summed - fitted) * weights, 1.0) ** 2
    measured, squares = Packed.of(probes).dot(Packed.of([Patch(whole, summed), Patch(whole, misfit)])).T
    error = np.hypot(_RESOLUTION_ERROR * (corrected - measured), _MISFIT_ERROR * np.sqrt(squares))
    is_even = np.sqrt(squares) < _WORST_MISFIT * np.maximum(np.abs(corrected), measured)
    return np.where(is_even, np.hypot(error / corrected, _LEAST_ERROR), np.nan)


def _fineness(drawing: Drawing, grid: Grid) -> tuple[int, ...]:
    """Into how many parts each side of a voxel is cut, to show all that the labels do. Contours count as fine."""
    own = min(drawing.mask.grid.spacing) if drawing.mask.grid else min(grid.spacing) / 3
    size = max(own, (grid.size * grid.voxel_ml * 1000 / _FINEST_VOXELS) ** (1 / 3))
    return tuple(max(round(side / size + 0.01), 1) for side in grid.spacing)
