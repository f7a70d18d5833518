"""The density that the dose is computed in: from a CT where there is one, and otherwise by assumption."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from tracermap.dosimetry.dose.density import DENSEST_AIR, LEAST_DENSITY, LUNG, SOFT_TISSUE
from tracermap.imaging.errors import InputError
from tracermap.imaging.load import load_ct
from tracermap.imaging.regions import Region
from tracermap.imaging.voxels import Voxels
from tracermap.pipelines.contours import frame_key
from tracermap.pipelines.ct import density_on
from tracermap.pipelines.dose.cycles import Maps
from tracermap.pipelines.dose.options import MONTE_CARLO, DepositionOptions
from tracermap.pipelines.dose.slabs import computed, paint, total
from tracermap.pipelines.engine.scheduler import Engine
from tracermap.pipelines.results.checks import CT, Outcome, note_check
from tracermap.pipelines.results.record import Record

_LUNG = re.compile(
    r"(?<![a-z])([lr]t?|left|right|both|total)?(lung(s|en?)?|poumons?|pulmo)(left|right|[lr]t?)?(?![a-z])"
)
_IN_THE_LUNG = re.compile(r"lesion|tumou?r|met(a|s?\b)|nod[eu]|mass|cancer|[gcip]tv|vessel|arter|vein|airway|bronch")
_LESS_THE_TARGET = re.compile(r"(-|minus|sub|excl[a-z]*|without)[ _]*(i?gtv|[cip]tv)\w*$")
"""Radiotherapy's Lungs-GTV is the lungs without the tumour."""
_WORTH_A_WARNING = 0.1
"""Of the activity, in air or beyond the CT."""


def with_chosen_cts(
    cycles: list[Maps], options: DepositionOptions, method: str, engine: Engine, record: Record
) -> list[Maps]:
    """A CT that is given wins. Only transport uses the one that `tia` kept."""
    if len(options.ct) not in (0, 1, len(cycles)):
        raise InputError("--ct", f"{len(options.ct)} given for {len(cycles)} cycle(s). Give the first scan's of each.")
    if options.ct and options.no_ct:
        raise InputError("--no-ct", "it contradicts --ct. Give one of them.")
    chosen = [maps if method == MONTE_CARLO and not options.no_ct else replace(maps, density=None) for maps in cycles]
    for index, source in enumerate(options.ct):
        ct, maps = load_ct(source), cycles[index]
        if (own := maps.scans[0].frame_key) and frame_key(ct.frame_of_reference) not in (None, own):
            record.warn("The CT is in another frame of reference than the first scan. Check that the two line up.")
            note_check(record, CT, Outcome.WARNED)
        chosen[index] = replace(maps, density=density_on(maps.grid, ct, engine, record))
    return chosen


def tissue_density(
    maps: Maps, regions: Sequence[Region], method: str, engine: Engine, record: Record
) -> tuple[Voxels, str]:
    """g/mL in every voxel, and the sentence that says where that came from."""
    density, lungs = computed(engine, lambda tia: np.full_like(tia, SOFT_TISSUE), maps.tia), ""
    if method == MONTE_CARLO and any(is_lung(region.name) for region in regions):
        lungs = f", with {LUNG} g/mL in the regions named as lung"
        # Smaller regions come last, so that a tumour within a lung's contour stays solid.
        for region in sorted(regions, key=lambda region: -region.size):
            paint(density, region, LUNG if is_lung(region.name) else SOFT_TISSUE)
    assumed = f"soft tissue of {SOFT_TISSUE} g/mL{lungs}"
    if maps.density is None:
        return density, f"Without a CT, the whole field of view is taken as {assumed}."

    least = 0 if method == MONTE_CARLO else LEAST_DENSITY
    filled = computed(
        engine, lambda ct, other: np.where(np.isnan(ct), other, np.maximum(ct, least)), maps.density, density
    )
    activity = total(np.asarray, maps.tia) or np.inf
    beyond = total(lambda tia, ct: tia * np.isnan(ct), maps.tia, maps.density) / activity
    in_air = total(lambda tia, ct: tia * (ct < DENSEST_AIR), maps.tia, maps.density) / activity
    note_check(record, CT, Outcome.WARNED if max(beyond, in_air) > _WORTH_A_WARNING else Outcome.PASSED)
    if beyond > _WORTH_A_WARNING:
        record.warn(f"{beyond:.0%} of the activity lies beyond the CT, where the density is assumed.")
    if in_air > _WORTH_A_WARNING:
        record.warn(f"{in_air:.0%} of the activity lies in the CT's air. Check that the CT lines up with the scan.")
    sentence = "Density comes from the CT, " + (f"but is not below {least} g/mL." if least else "and air gets no dose.")
    if total(np.isnan, maps.density):
        sentence += f" Beyond the CT, where {beyond:.0%} of the activity lies, all is taken as {assumed}."
    return filled, sentence


def is_lung(name: str) -> bool:
    name = _LESS_THE_TARGET.sub("", name.lower())
    return bool(_LUNG.search(name)) and not _IN_THE_LUNG.search(name.replace("_", " "))
