"""`--previous` for scans: the fits of a later cycle's regions and voxels, with the earlier cycle's help."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from tracermap.dosimetry.time_activity.own_kinetics import Kinetics
from tracermap.dosimetry.time_activity.study import Schedule, TherapyModel
from tracermap.imaging.grid import Array
from tracermap.imaging.regions import Region
from tracermap.imaging.voxels import Store
from tracermap.pipelines.engine.image import MaskedImage
from tracermap.pipelines.engine.scheduler import Engine
from tracermap.pipelines.results.record import Record
from tracermap.pipelines.tia.curves import CurveFit, TimeActivityCurve
from tracermap.pipelines.tia.earlier_cycle import EarlierCycle
from tracermap.pipelines.tia.earlier_maps import by_region, by_voxel, changed_maps
from tracermap.pipelines.tia.earlier_scans import EarlierScans


@dataclass(frozen=True)
class Lent:
    """The earlier curve of each region, as measured."""

    cycle: EarlierCycle
    kinetics: Kinetics
    has_namesake: Array

    def corrected(self, regions: list[Region], gains: Array, model: TherapyModel) -> Kinetics:
        """Where the earlier cycle has no corrected curve, the measured one is raised by this cycle's correction."""
        own = self.cycle.corrected(regions, model)
        raised = replace(self.kinetics, curves=self.kinetics.curves.scaled(gains))
        return own.where(self.has_namesake & np.isfinite(own.relative_sd), raised)


@dataclass(frozen=True)
class Fitted:
    maps: Mapping[str, Store]
    regions: list[CurveFit]
    lent: Lent | None = None


def with_earlier_cycle(
    alone: Fitted,
    cycle: EarlierCycle,
    image: MaskedImage[Schedule],
    regions: list[Region],
    curves: list[TimeActivityCurve],
    model: TherapyModel,
    register: str,
    engine: Engine,
    record: Record,
) -> Fitted:
    scans = EarlierScans.aligned(cycle, alone.maps["tiac"], image.grid, register, engine, record)
    if scans is None:
        lent = Lent(cycle, cycle.by_name(curves), np.ones(len(regions), bool))
    else:
        lent = Lent(cycle, *scans.of_regions(regions, curves, image.grid, model))
    fits = cycle.helped(curves, alone.regions, lent.kinetics, model.study.decay_rate, record)
    if scans is None:
        change = by_region(regions, alone.regions, fits, image.grid)
        record.warn(
            "The earlier result keeps no scans, so each voxel has its region's kinetics, and those outside the regions "
            "have the prior's. For kinetics by voxel, run tia on the earlier scans with this release."
        )
    else:
        change = by_voxel(scans, alone.maps, image, model.study.decay_rate)
    return Fitted(changed_maps(alone.maps, change, image.grid, engine), fits, lent)
