"""The rows of a therapy run's `regions.tsv`."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from tracermap.dosimetry.time_activity.exponentials import CurveClass
from tracermap.dosimetry.time_activity.study import TherapyModel
from tracermap.imaging.regions import Region
from tracermap.imaging.tables.write import Row
from tracermap.pipelines.engine.image import region_sums
from tracermap.pipelines.results.maps import Map
from tracermap.pipelines.results.statuses import status_columns
from tracermap.pipelines.results.tia import unknown_voxels
from tracermap.pipelines.tia.curves import CurveFit, TimeActivityCurve
from tracermap.pipelines.tia.regions import FIELD_OF_VIEW, MOST_UNSEEN

_PARAMETERS = (
    "effective_half_life_h",
    "early_half_life_h",
    "amplitude",
    "early_amplitude",
    "middle_half_life_h",
    "middle_amplitude",
    "extrapolated",
    "model_probability",
    "previous_weight",
)
_IN_OTHER_COLUMNS = ("tiac", "tiac_sd", "model")


def curve_row(curve: TimeActivityCurve, fit: CurveFit, model: TherapyModel, method: str, first: Row, more: Row) -> Row:
    """A curve's integrals, the columns of `first`, its parameters, the columns of `more`, and its status."""
    values, suffix = fit.values, "_per_ml" if curve.per_ml else ""
    integral, deviation, code = (values.get(name, np.nan) for name in _IN_OTHER_COLUMNS)
    to_fraction, to_megabecquerel = (1, curve.injected_mbq or np.nan) if curve.is_fraction else (np.nan, 1)
    names = [*_PARAMETERS, *(each.name for each in model.outputs if each.name not in _IN_OTHER_COLUMNS)]
    row: Row = {
        "region": curve.name,
        "model": CurveClass(int(code)).name.lower() if code > 0 else method if integral > 0 else "none",
        f"tiac_h{suffix}": integral * to_fraction,
        f"tiac_sd_h{suffix}": deviation * to_fraction,
        f"tia_mbq_h{suffix}": integral * to_megabecquerel,
        **first,
        **{name: values[name] for name in names if name in values},
    }
    if not curve.is_fraction:
        row[f"tia_sd_mbq_h{suffix}"] = deviation
    elif not curve.per_ml:
        row["retention_48h"] = fit.predict(model, replace(curve.schedule, hours=np.array([48.0]))).item()
    return row | more | status_columns(fit.status)


def map_columns(layers: Mapping[str, Map], regions: list[Region], has_own_mask: bool) -> list[Row]:
    """The columns that only scans have. A sum that misses many voxels would pass for a low TIAc, so there is none."""
    unknown, voxel_ml = np.zeros(len(regions)), layers["tiac"].grid.voxel_ml
    for _, first, codes in layers["status"].voxels.pieces():
        if (lost := unknown_voxels(codes, has_own_mask)).any():
            unknown += [np.count_nonzero(region.values(lost, first)) for region in regions]
    totals, rows = region_sums(layers["tiac"].voxels, regions)[0][0] * voxel_ml, []
    for region, total, lacking in zip(regions, totals.tolist(), unknown, strict=True):
        is_complete = lacking < MOST_UNSEEN * region.size or region.name == FIELD_OF_VIEW
        rows.append({"tiac_voxel_sum_h": total if is_complete else np.nan, "volume_ml": region.size * voxel_ml})
    return rows
