"""Regions drawn on any one scan, carried to the first scan's grid. `run.json` keeps what `dose` needs for that."""

import hashlib
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from tracermap.imaging.errors import InputError
from tracermap.imaging.grid import Array, Grid
from tracermap.imaging.masks import read_mask
from tracermap.imaging.regions import Region, union
from tracermap.imaging.registration import describe_transform, rebuild_transform
from tracermap.imaging.resample import Transform
from tracermap.kinetics.model import Status
from tracermap.pipelines.record import Record
from tracermap.pipelines.sources import open_mask


@dataclass(frozen=True)
class Placement:
    """Where a scan lies against the first."""

    hours: float
    given_as: int
    grid: Grid
    frame: str | None
    """From `frame_key`."""
    transform: Transform

    def stored(self) -> dict[str, Any]:
        geometry = {"shape": list(self.grid.shape), "affine": self.grid.affine.tolist()}
        place = {"hours": self.hours, "given_as": self.given_as, "frame": self.frame}
        return place | geometry | {"transform": describe_transform(self.transform)}

    @classmethod
    def restored(cls, stored: dict[str, Any]) -> Self:
        grid = Grid(tuple(stored["shape"]), np.array(stored["affine"]))
        return cls(stored["hours"], stored["given_as"], grid, stored["frame"], rebuild_transform(stored["transform"]))


def frame_key(uid: str | None) -> str | None:
    """Tells frames of reference apart without keeping the UID, which leads back to the patient."""
    return hashlib.sha256(uid.encode()).hexdigest()[:16] if uid else None


def regions_and_mask(options: Any, scans: list[Placement], record: Record) -> tuple[list[Region], Array | None]:
    regions, mask = (
        [] if (source := getattr(options, role)) is None else _drawn(role, source, options.regions_on, scans, record)
        for role in ("regions", "mask")
    )
    return regions, union(mask, scans[0].grid.shape) if mask else None


def _drawn(role: str, source: Any, drawn_on: int | None, scans: list[Placement], record: Record) -> list[Region]:
    first = scans[0]
    if drawn_on is not None:
        scan = next((scan for scan in scans if scan.given_as == drawn_on), None)
        if scan is None:
            raise InputError(
                "--regions-on", f"there are only {len(scans)} scans. Count them from 1, in the order given."
            )
    else:
        probe = read_mask(source, first.grid, allow_empty=True)
        same_frame = [s for s in scans if s.frame and s.frame == frame_key(probe.frame_of_reference)]
        scan = (same_frame or [s for s in scans if probe.grid and probe.grid.matches(s.grid)] or scans)[0]
    regions = open_mask(record, role, source, scan.grid).regions
    record.set(f"{role}_drawn_on", f"the scan at {scan.hours:.2f} h", "given" if drawn_on else "read")
    if scan is not first:
        regions = [
            Region.resampled(r.name, r.label, r.inside, scan.grid.crop(r.box), first.grid, scan.transform)
            for r in regions
        ]
    if role == "regions" and (cut := [region.name for region in regions if _reaches_the_edge(region, first.grid)]):
        record.warn(
            f"Only the part within the first scan counts of these regions, which reach its edge: {', '.join(cut[:20])}."
        )
    return regions


def _reaches_the_edge(region: Region, grid: Grid) -> bool:
    return region.size > 0 and any(
        span.start == 0 or span.stop == n for span, n in zip(region.box, grid.shape, strict=True)
    )


def unknown_voxels(status: Array, tia: Record) -> Array:
    """Voxels whose TIA is not known. Without signal, or outside the automatic mask, it is next to nothing."""
    empty = (Status.NO_SIGNAL, *[Status.OUTSIDE_MASK] * ("mask" not in tia.settings))
    return np.isin(status, [code for code in Status if not code.has_value and code not in empty])
