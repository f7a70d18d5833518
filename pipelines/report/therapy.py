"""What the report shows of time-integrated activity and of dose."""

from contextlib import suppress
from dataclasses import replace
from pkgutil import resolve_name

import numpy as np

from tracermap.dosimetry.curves import CurveClass
from tracermap.dosimetry.registry import METHODS
from tracermap.imaging.regions import Region
from tracermap.imaging.tables.write import Row
from tracermap.kinetics.model import ModelError, Status
from tracermap.pipelines.report.charts import Chart, Trace
from tracermap.pipelines.report.page import (
    MOST_CHARTS,
    Page,
    Section,
    charted,
    column_of,
    fullest_column,
    of_regions,
    share_fitted,
    spread,
    status_section,
)
from tracermap.pipelines.report.slices import Slicer, Viewer
from tracermap.pipelines.result import Map, Result, short
from tracermap.pipelines.tia.curves import Curve, blocks_of, fit_curves, fitted_curve
from tracermap.pipelines.tia.job import Analysis

_COMPARED = ("ml", "mono", "bi", "uptake", "aicc", "trapezoid")
_INTEGRALS = {
    "tiac_h": "TIAc (h)",
    "tia_mbq_h": "TIA (MBq·h)",
    "tiac_h_per_ml": "TIAc (h/mL)",
    "tia_mbq_h_per_ml": "TIA (MBq·h/mL)",
}
_DRAWN = {"mono": 2, "bi": 3, "uptake": 4}
_OVERLAY_SLICES = 48
"""In each plane, shared among the later scans."""
_MOST_OVERLAYS = 16

Values = dict[str, float]


def tia_page(analysis: Analysis, result: Result) -> Page:
    table = result.table
    name = fullest_column(table, _INTEGRALS)
    figures = {
        **of_regions(_INTEGRALS[name], table, name),
        "effective half-life (h)": spread(column_of(table, "effective_half_life_h")),
        "beyond the last reading (%)": spread(100 * column_of(table, "extrapolated")),
        **_injection(result),
        **share_fitted(result),
    }
    shown, note = charted(table)
    curves = [analysis.curves[index] for index in shown]
    others = _other_fits(analysis, curves)
    charts = [
        _curve_chart(curve, analysis.fits[index], table[index], {method: fits[n] for method, fits in others.items()})
        for n, (index, curve) in enumerate(zip(shown, curves, strict=True))
    ]
    compared = [
        {"region": curve.name, "integral in": f"{curve.units}·h"}
        | {method: fits[n].get("tiac") for method, fits in others.items()}
        for n, curve in enumerate(curves)
    ]
    maps, overlays, classes, status = _viewers(analysis, result.layers)
    return Page(
        f"Time-integrated activity: {analysis.model.title}",
        figures,
        [
            Section("Maps", "Drag a slider to step through the slices. Black voxels have no value.", maps),
            Section("Regions", table=table),
            Section("Curves", f"The shaded part is extrapolated beyond the last reading.{note}", charts=charts),
            Section("Other fits", "The same readings by each method that has enough of them.", table=compared),
            Section(
                "Registration",
                "Coloured fringes on opposite sides of an organ mean misalignment. "
                "An even tint is only a change of uptake.",
                overlays,
                table=result.record.results.get("scans", []),
            ),
            Section("Class of curve", viewers=classes),
            status_section(result, status),
        ],
    )


def _injection(result: Result) -> dict[str, str]:
    found = result.record.results
    activity = f", {found['injected_mbq']:.0f} MBq" if "injected_mbq" in found else ""
    return {"injection": f"{found['nuclide']}{activity}"}


def _viewers(analysis: Analysis, layers: dict[str, Map]) -> tuple[list[Viewer], ...]:
    image = analysis.image
    if image is None:
        return [], [], [], []
    regions = [region for region in analysis.regions if region.inside.shape != image.grid.shape]
    slicer = Slicer(image.grid, Region.of("mask", 1, image.mask), [("region", regions)])
    maps = [
        slicer.map(layers["tiac"], 32),
        *([slicer.map(layers["tiac_sd"], 10, "viridis")] if "tiac_sd" in layers else []),
    ]
    later = list(enumerate(analysis.scans))[1:][:_MOST_OVERLAYS]
    overlays = [
        slicer.overlay(
            f"The scan at {scan.hours:.1f} h over the first", image.voxels, n, min(_OVERLAY_SLICES // len(later), 16)
        )
        for n, scan in later
    ]
    classes = [slicer.classes(layers["model"], {c: c.name.lower() for c in CurveClass})] if "model" in layers else []
    return (
        maps,
        overlays,
        classes,
        [slicer.classes(layers["status"], {s: s.text for s in Status if s != Status.OUTSIDE_MASK})],
    )


def _other_fits(analysis: Analysis, curves: list[Curve]) -> dict[str, list[Values]]:
    study = replace(analysis.model.study, sample=[block for _, block in blocks_of(curves)])
    fits = {}
    for method in _COMPARED if study.sample else ():
        with suppress(ModelError):  # too few readings for this one
            fits[method] = fit_curves(resolve_name(METHODS[method])(study), curves, deviations=False)
    return fits


def _curve_chart(curve: Curve, fit: Values, row: Row, others: dict[str, Values]) -> Chart:
    hours, traces = curve.schedule.hours, []
    last = float(hours[-1]) if len(hours) else 0.0
    end = max(1.6 * last, last + 2 * np.nan_to_num(fit.get("effective_half_life_h", 0)), 1)
    time, beyond = end * np.linspace(0, 1, 60) ** 2, np.linspace(last, end, 20)
    ceiling = 2 * curve.values.max(initial=0)
    for method, colour in _DRAWN.items():
        if other := fitted_curve(others.get(method, {})):
            traces.append(Trace(time, np.where(other(time) < ceiling, other(time), np.nan), "thin", colour, method))
    if own := fitted_curve(fit):
        traces += [Trace(beyond, own(beyond), "area"), Trace(time, own(time), label=f"chosen: {row['model']}")]
    traces.append(Trace(hours, curve.values, "points", 1))
    value = (
        f"{short(fit.get('tiac', np.nan))} ± {short(fit.get('tiac_sd', np.nan))} {curve.units.replace('FIA', '1')}·h"
    )
    return Chart(curve.name, "h", curve.units, traces, f"{value.replace(' 1·h', ' h')}; {row['status_text']}")


def dose_page(result: Result, regions: list[Region], tia: Map) -> Page:
    assert result.grid is not None
    dose, histograms = result.layers["dose"], result.tables["dvh"]
    fitted = np.concatenate([np.isfinite(values) for *_, values in tia.voxels.pieces()])
    slicer = Slicer(result.grid, Region.of("mask", 1, fitted), [("region", regions)])
    levels, *_ = columns = np.array([list(row.values()) for row in histograms]).T
    named = list(zip(list(histograms[0])[1:], columns[1:], strict=True))[:MOST_CHARTS]
    groups = [named[first : first + 4] for first in range(0, len(named), 4)]
    charts = [
        Chart(
            "Volume with at least this dose",
            "Gy",
            "%",
            [Trace(levels, percent, colour=n, label=name) for n, (name, percent) in enumerate(group)],
            x_end=max(levels[min(np.count_nonzero(percent > 0.2), len(levels) - 1)] for _, percent in group) * 1.05,
        )
        for group in groups
    ]
    figures = of_regions("mean dose (Gy)", result.table, "mean_dose_gy") | _injection(result)
    maps = [
        slicer.map(dose, 32),
        *(slicer.map(layer, 10, "viridis") for name, layer in result.layers.items() if name == "dose_sd"),
    ]
    return Page(
        "Absorbed dose",
        figures,
        [
            Section("Regions", " ".join(result.record.results.get("headline", [])), table=result.table),
            Section(
                "Maps",
                "Drag a slider to step through the slices. Black voxels have no value.",
                [*maps, slicer.map(tia)],
            ),
            Section("Dose-volume histograms", charts=charts),
        ],
    )
