"""`--previous` for scans: what a result keeps of its scans, and where they lie in a later cycle."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from tracermap.dosimetry.time_activity.own_kinetics import Kinetics
from tracermap.dosimetry.time_activity.study import TherapyModel
from tracermap.imaging.grid import Array, Grid
from tracermap.imaging.regions import Region
from tracermap.imaging.registration.emission import Alignment, Failure, align_cycles
from tracermap.imaging.registration.warp import Warp
from tracermap.imaging.voxels import Voxels
from tracermap.pipelines.engine.scheduler import Engine
from tracermap.pipelines.results.checks import CYCLES, Outcome, note_check
from tracermap.pipelines.results.record import Record
from tracermap.pipelines.results.tia import CoarseScans
from tracermap.pipelines.tia.alignment import binned_stack
from tracermap.pipelines.tia.curves import TimeActivityCurve
from tracermap.pipelines.tia.earlier_cycle import EarlierCycle, kinetics_of
from tracermap.pipelines.tia.regions import FIELD_OF_VIEW, region_curves

_COARSE_MM = 8.0
_FURTHEST_MM, _MOST_GROWTH = 25.0, 4.0
"""Namesakes whose centres or volumes differ by more than this are not the same organ."""


def coarse_scans(stack: Voxels, tiac: Voxels, grid: Grid, box: tuple[slice, ...]) -> CoarseScans:
    """What a later cycle needs of this one."""
    factors, coarse = coarse_grid(grid, box)
    values = np.concatenate([binned_stack(stack, box, factors), binned_stack(tiac, box, factors, missing=0)])
    peaks = np.nanmax(np.abs(values), axis=(1, 2, 3), initial=1e-30)
    return CoarseScans(coarse, (values / peaks[:, None, None, None]).astype(np.float16), peaks.tolist())


def coarse_grid(grid: Grid, box: tuple[slice, ...]) -> tuple[tuple[int, ...], Grid]:
    """The binning of the box, and its grid."""
    part = grid.crop(box)
    factors = tuple(np.clip(np.rint(_COARSE_MM / np.array(grid.spacing)), 1, part.shape).astype(int).tolist())
    return factors, part.binned(factors)


@dataclass(frozen=True)
class EarlierScans:
    """An earlier cycle's scans, and where they lie against this one's."""

    cycle: EarlierCycle
    warp: Warp
    hours: Array
    coarse: CoarseScans

    @classmethod
    def aligned(
        cls, cycle: EarlierCycle, tiac: Voxels, grid: Grid, register: str, engine: Engine, record: Record
    ) -> Self | None:
        """None for a table, or a result that does not keep its scans."""
        image, alignment = cycle.result.image, Alignment()
        if image is None or image.kinetics is None:
            return None
        if register != "off":
            way_out = "Check that it shows the same patient and anatomy, or align them yourself and use --register off."
            earlier, failure = cycle.result.layers["tiac"], Failure(cycle.source, "this cycle", way_out)
            moving = engine.stage(earlier.voxels)
            alignment = align_cycles(tiac, grid, moving, earlier.grid, failure, follow=register == "deformable")
            record.note(previous_cycle={"moved_mm": alignment.moved_mm, "correlation": alignment.correlation})
        is_off = register == "off"
        note_check(record, CYCLES, Outcome.OFF if is_off else Outcome.PASSED, "--register is off." * is_off)
        return cls(cycle, alignment.warp, np.array([scan.hours for scan in image.scans]), image.kinetics)

    @cached_property
    def _volumes(self) -> Array:
        return self.coarse.values.astype(np.float32)

    def on(self, grid: Grid) -> Array:
        """The earlier scans in fractions of the injection per mL, and after them their TIAc."""
        volumes = zip(self._volumes, self.coarse.scales, strict=True)
        return np.array([self.warp.sample(each, self.coarse.grid, grid, spline=False) * by for each, by in volumes])

    def of_regions(
        self, regions: list[Region], curves: list[TimeActivityCurve], grid: Grid, model: TherapyModel
    ) -> tuple[Kinetics, Array]:
        """A region's namesake if it lies there, and else whatever lay there. Also which ones had a namesake."""
        assert self.cycle.result.image is not None
        named = self.cycle.by_name(curves)
        drawn = {region.name.casefold(): region for region in self.cycle.result.image.regions}
        is_same = [self._is_same(region, drawn.get(region.name.casefold()), grid) for region in regions]
        has_namesake = np.isfinite(named.relative_sd) & is_same
        sums = np.full((len(self.hours), len(regions)), np.nan)
        for index, region in enumerate(regions):
            if region.size and region.name != FIELD_OF_VIEW and not has_namesake[index]:
                sums[:, index] = self.on(grid.crop(region.box))[:-1, region.inside].sum(axis=1) * grid.voxel_ml
        return named.where(has_namesake, kinetics_of(region_curves(regions, self.hours, sums, 1), model)), has_namesake

    def _is_same(self, region: Region, earlier: Region | None, grid: Grid) -> bool:
        if earlier is None or not (earlier.size and region.size):
            return True
        earlier_grid = self.cycle.result.layers["tiac"].grid
        carried = self.warp.carry_region(earlier, earlier_grid, grid)
        if not 1 / _MOST_GROWTH < carried.size / region.size < _MOST_GROWTH:
            return False
        radius = 10 * (3 / 4 / np.pi * region.size * grid.voxel_ml) ** (1 / 3)
        return bool(np.linalg.norm((carried.centre - region.centre) * grid.spacing) < min(_FURTHEST_MM, 5 + radius))
