"""Each region's own activity in a series of SPECT scans, with the resolution and the outlines checked against them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import Enum

import numpy as np

from tracermap.imaging.grid import Array, Grid
from tracermap.imaging.partial_volume.blurred_regions import BlurredRegions
from tracermap.imaging.partial_volume.compartments import divide, separate_parts
from tracermap.imaging.partial_volume.outline_fit import OutlineFit
from tracermap.imaging.regions import Region
from tracermap.imaging.registration.organs import Uptake, find_organs
from tracermap.imaging.registration.pictures import Picture

_USUAL_FWHM_MM, _POSSIBLE_FWHM_MM = 13.0, (3.0, 30.0)
_HOT = 2.0
"""A region this many times as hot as what surrounds it shows its edge."""
_OUTLINE_SD_MM, _LOCAL_VARIANCE_SD = 1.5, 0.2
"""How far a good outline is from the edge, and how much the blur's variance differs from place to place."""
_MOST_GROWTH_MM, _MOST_SHIFT_MM = 2.2, 14.0
"""The fit of the growth is linear and reads low: this much is a contour about 3.5 mm from the edge all round."""
_MOST_RESOLUTION_SD, _GIVEN_RESOLUTION_SD = 0.15, 0.07
_SPILL_OUT_SD, _SPILL_IN_SD = 0.06, 0.22
"""The relative errors of what is put back and taken out, since tissue is not uniform nor the blur Gaussian."""
_MOST_DOUBT = 0.25
"""If letting a contour grow or shrink would change its total by more, the contour is not the organ."""
_MOST_REFUSED = 0.1
"""Of the activity of a region that has several parts."""
_MOST_ROUNDS = 6


class Refusal(Enum):
    NO_RESOLUTION = "the resolution could not be estimated"
    GENEROUS = "its contour is larger than the organ"
    TIGHT = "its contour holds only a part of the organ"
    DISPLACED = "its contour does not lie on the organ"


@dataclass(frozen=True)
class OrganTotals:
    totals: Array
    """(scans, regions), in the scans' units times mL."""
    relative_sd: Array
    """For each region: that of the correction, which all scans share, with the noise of their mean."""
    refusals: list[Refusal | None]
    fwhm_mm: Array | None
    fwhm_sd: float
    """Relative."""


def organ_totals(
    scans: Array, grid: Grid, regions: Sequence[Region], factors: tuple[int, ...], fwhm_mm: Array | None
) -> OrganTotals:
    """`scans` (scans, z, y, x) are registered, and NaN where unseen. `grid` is the regions' own binned by `factors`."""
    seen = np.isfinite(scans)
    means = np.nansum(np.abs(scans), axis=(1, 2, 3)) / np.maximum(seen.sum(axis=(1, 2, 3)), 1)
    # Scans count by their activity, and a voxel that some of them miss gets the level that the others give.
    summed = np.nansum(scans, axis=0) / np.tensordot(means.astype(np.float32), seen, 1)
    image, separate = Uptake.of(Picture(summed, grid)), [separate_parts(region) for region in regions]
    parts, part_of = (
        [part for each in separate for part in each],
        np.repeat(np.eye(len(regions)), list(map(len, separate)), 1),
    )
    compartments, offsets = divide(parts, factors, grid, find_organs(image))
    start = np.full(3, _USUAL_FWHM_MM) if fwhm_mm is None else fwhm_mm
    model = BlurredRegions(compartments, image, np.nan_to_num(summed), start, offsets)
    hot = [part for part in range(len(parts)) if model.contrast(part) > _HOT]
    model, fits, fwhm_sd = _adjusted(model, hot, is_known=fwhm_mm is not None)
    if fwhm_sd > _MOST_RESOLUTION_SD:
        unknown = np.full((len(scans), len(regions)), np.nan)
        return OrganTotals(unknown, unknown[0], [Refusal.NO_RESOLUTION] * len(regions), None, np.inf)

    members = part_of @ np.transpose([each.membership for each in compartments])
    volumes, totals, variance = members * model.sizes * grid.voxel_ml, [], np.zeros(len(regions))
    for scan, mean in zip(scans, means, strict=True):
        concentrations, covariance = model.solve(scan, mean)
        totals.append(volumes @ concentrations)
        variance += np.sum(volumes @ covariance * volumes, axis=1)
    verdicts = [_verdict(model, part, fits.get(part)) for part in range(len(parts))]
    activity = part_of * [model.activity[model.parts_of(part)].sum() for part in range(len(parts))]
    shares = activity / activity.sum(axis=1, keepdims=True).clip(1e-300)
    errors = [
        np.sqrt(variance) / np.abs(np.sum(totals, axis=0)),
        shares @ [doubt for _, doubt in verdicts],
        _spill_doubt(model, members, fwhm_sd),
    ]
    refusals = [_main_refusal([refusal for refusal, _ in verdicts], own) for own in shares]
    return OrganTotals(np.array(totals), np.linalg.norm(errors, axis=0), refusals, model.fwhm_mm, fwhm_sd)


def _adjusted(
    model: BlurredRegions, hot: list[int], *, is_known: bool
) -> tuple[BlurredRegions, dict[int, OutlineFit], float]:
    """The model with each hot region moved onto its activity, and the resolution estimated with its relative error."""
    for _ in range(_MOST_ROUNDS):
        fits = {region: fit for region in hot if (fit := model.fit(region))}
        steps = np.zeros_like(model.shifts_mm)
        for region, fit in fits.items():
            steps[region] = fit.given(np.inf, _LOCAL_VARIANCE_SD).shift_mm
        change, fwhm_sd = (0.0, _GIVEN_RESOLUTION_SD) if is_known else _variance_change(list(fits.values()))
        lengths = np.linalg.norm(steps, axis=1, keepdims=True)
        shifts = model.shifts_mm + steps / np.maximum(lengths / model.fwhm_mm.mean() * 2, 1)
        shifts = np.clip(shifts, -1.5 * _MOST_SHIFT_MM, 1.5 * _MOST_SHIFT_MM)
        model = replace(model, shifts_mm=shifts, fwhm_mm=model.fwhm_mm * np.sqrt(1 + np.clip(change, -0.5, 0.8)))
        if abs(change) < 0.1 and lengths.max() < 1.5:
            break
    is_possible = _POSSIBLE_FWHM_MM[0] < model.fwhm_mm.mean() < _POSSIBLE_FWHM_MM[1] and abs(change) < 0.3
    return model, fits, fwhm_sd if is_known or is_possible else np.inf


def _variance_change(fits: list[OutlineFit]) -> tuple[float, float]:
    """The relative change of the blur's variance that the well-drawn regions ask for, and the FWHM's relative error."""
    asked = [fit.given(_OUTLINE_SD_MM, np.inf) for fit in fits]
    answers = [(each.variance, each.variance_sd) for each in asked if abs(each.growth_mm) < _MOST_GROWTH_MM]
    if not answers:
        return 0.0, np.inf
    changes, errors = np.transpose(answers)
    weights = 1 / (errors**2 + _LOCAL_VARIANCE_SD**2)
    # An organ that is not uniform, or is badly drawn, passes for more blur.
    middle = np.quantile(changes, 0.5, weights=weights, method="inverted_cdf")
    weights = weights / (1 + (changes - middle) ** 2 * weights / 2)
    return float(np.average(changes, weights=weights)), float(weights.sum() ** -0.5 / 2)


def _verdict(model: BlurredRegions, region: int, fit: OutlineFit | None) -> tuple[Refusal | None, float]:
    """Whether a region's contour is plainly not its organ, and how far its total rests on the contour."""
    if fit:
        free = fit.given(np.inf, _LOCAL_VARIANCE_SD)
        doubt = abs(free.total / model.activity[model.tissue_of(region)].sum() - 1)
        if abs(free.growth_mm) > max(_MOST_GROWTH_MM, 2.5 * free.growth_sd_mm) or doubt > _MOST_DOUBT:
            return Refusal.TIGHT if free.growth_mm > 0 else Refusal.GENEROUS, 1.0
        is_displaced = np.linalg.norm(model.shifts_mm[region]) > _MOST_SHIFT_MM
        return (Refusal.DISPLACED, 1.0) if is_displaced else (None, doubt)
    own, inside = model.tissue_of(region), model.parts_of(region)
    unoutlined = np.array([each.is_unoutlined for each in model.compartments])
    if model.activity[inside & unoutlined].sum() > model.activity[own].sum():
        return Refusal.GENEROUS, 1.0
    contact = model.contacts[own].sum(axis=0) * ~inside
    is_sample = model.contrast(region) > 1 / _HOT and contact[unoutlined].sum() > contact.sum() / 2
    return (Refusal.TIGHT, 1.0) if is_sample or model.shifts_mm[region].any() else (None, 0.0)


def _main_refusal(refusals: list[Refusal | None], shares: Array) -> Refusal | None:
    """A region is refused if the parts of it that are hold more than a little of its activity."""
    refused = shares * [refusal is not None for refusal in refusals]
    return refusals[int(np.argmax(refused))] if refused.sum() > _MOST_REFUSED else None


def _spill_doubt(model: BlurredRegions, members: Array, fwhm_sd: float) -> Array:
    """Each region's relative deviation from the correction itself, which grows with the activity that it moves."""
    levels, total = np.maximum(model.levels, 0), members @ model.activity
    spill_in = np.sum(members @ model.contacts * (1 - members) * levels, axis=1)
    spill_out = total - np.sum(members @ model.contacts * members * levels, axis=1)
    errors = [_SPILL_OUT_SD * spill_out, _SPILL_IN_SD * spill_in, fwhm_sd / 2 * (spill_out - spill_in)]
    return np.asarray(np.linalg.norm(errors, axis=0) / total)
