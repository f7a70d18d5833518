"""The rows of a PET run's `regions.tsv`."""

from collections.abc import Mapping

import numpy as np

from tracermap.imaging.grid import Array
from tracermap.imaging.regions import Region
from tracermap.imaging.tables.write import Row
from tracermap.kinetics.core.status import Status
from tracermap.pipelines.engine.image import region_sums
from tracermap.pipelines.pet.curves import PetCurves
from tracermap.pipelines.pet.fitting import FittedStudy
from tracermap.pipelines.pet.goodness import aic
from tracermap.pipelines.results.maps import Map
from tracermap.pipelines.results.statuses import status_columns


def region_rows(fitted: FittedStudy, more: Mapping[str, Array]) -> list[Row]:
    """Each region's estimates, then the columns of `more`, its `aic` and its status."""
    estimates, status = region_estimates(fitted)
    columns = estimate_columns(fitted, estimates)
    # Corrected values stand beside those that were measured.
    order = [name + ending for name in columns if not name.endswith("_sd") for ending in ("", "_sd", "_pvc", "_pvc_sd")]
    columns |= {**more, "aic": aic(fitted)}
    columns = {name: columns[name] for name in order if name in columns} | columns
    return [
        {"region": name, **{key: float(values[row]) for key, values in columns.items()}, **status_columns(status[row])}
        for row, name in enumerate(fitted.curves.names)
    ]


def estimate_columns(fitted: FittedStudy, estimates: Mapping[str, Array]) -> dict[str, Array]:
    """The regions' estimates with all that follows from them, each beside its deviation."""
    estimates = fitted.derived.derive(estimates)
    names = [name for name in ("dv", "dvr") if name in estimates] + [n for n in estimates if not n.endswith("_sd")]
    columns = {name: estimates[name] for base in names for name in (base, f"{base}_sd") if name in estimates}
    if "dvr" in columns:
        # The reference's own DVR is 1 by definition.
        is_reference = _is_reference(fitted.curves) & np.isfinite(columns["dvr"])
        exact = {name: value for name, value in (("dvr", 1), ("dvr_sd", 0)) if name in columns}
        columns |= {name: np.where(is_reference, value, columns[name]) for name, value in exact.items()}
        columns["bpnd"] = columns["dvr"] - 1
    return columns


def map_columns(fitted: FittedStudy, layers: Mapping[str, Map], regions: list[Region]) -> dict[str, Array]:
    """The columns that only an image has: means of its main maps, the share of voxels with a value, and volumes."""
    main, columns = layers[fitted.model.outputs[0].name], {}
    sizes, shares = np.array([region.size for region in regions]), {}
    for name in dict.fromkeys([main.quantity.name, *{"dvr"} & layers.keys()]):
        sums, counts = region_sums(layers[name].voxels, regions)
        shares[name] = counts[0] / sizes
        # The few voxels that have a value would not stand for the rest.
        columns[f"{name}_voxel_mean"] = np.where(shares[name] >= 0.5, sums[0] / counts[0], np.nan)
    volumes = _voxel_counts(fitted.curves) * main.grid.voxel_ml
    return columns | {"volume_ml": volumes, "voxels_fitted": shares[main.quantity.name]}


def region_estimates(fitted: FittedStudy) -> tuple[dict[str, Array], Array]:
    """A region with parts in several beds gets the mean of their estimates, by voxels."""
    voxels = _voxel_counts(fitted.curves)
    totals = {name: np.zeros(len(voxels)) for fit in fitted.fits for name in fit.values}
    status = np.where(voxels == 0, Status.MISSING_DATA, Status.FITTED)
    for group, fit in zip(fitted.curves.groups, fitted.fits, strict=True):
        status[group.rows] = np.where(status[group.rows], status[group.rows], fit.status)
        for name, total in totals.items():
            total[group.rows] += fit.values.get(name, np.nan) * group.voxels
    return {name: total / np.where(voxels, voxels, np.nan) for name, total in totals.items()}, status


def _voxel_counts(curves: PetCurves) -> Array:
    voxels = np.zeros(len(curves.names))
    for group in curves.groups:
        voxels[group.rows] += group.voxels
    return voxels


def _is_reference(curves: PetCurves) -> Array:
    same, reference = np.zeros(len(curves.names), bool), curves.reference
    for group in curves.groups:
        if reference is not None and group.curves.timing == reference.timing:
            same[group.rows] |= np.isclose(group.curves.values, reference.values, rtol=1e-9, atol=0).all(axis=0)
    return same
