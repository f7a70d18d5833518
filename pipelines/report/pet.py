"""What the report shows of a PET run."""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from tracermap.imaging.regions import Region
from tracermap.kinetics.model import ModelError, Status
from tracermap.kinetics.models.graphical import Logan
from tracermap.pipelines.pet.blood import Arterial
from tracermap.pipelines.pet.job import Analysis
from tracermap.pipelines.pet.motion import Motion
from tracermap.pipelines.report.charts import Chart, Trace
from tracermap.pipelines.report.page import Page, Section, charted, of_regions, share_fitted, spread, status_section
from tracermap.pipelines.report.slices import Slicer, Viewer
from tracermap.pipelines.result import short

_SHOWN_SETTINGS = {"t_star": "t*", "delay": "delay", "blood_volume": "blood volume", "k2_ref": "k2′"}
_LOGAN_CURVES = 6


def pet_page(analysis: Analysis) -> Page:
    result, data, model = analysis.result, analysis.data, analysis.model
    settings, main = result.record.settings, model.outputs[0]
    titles = {main.name: main.title} | ({"dvr": "DVR"} if "dvr" in result.table[0] else {})
    figures = {k: v for name, title in titles.items() for k, v in of_regions(title, result.table, name).items()}
    used = {
        name: label for name, label in _SHOWN_SETTINGS.items() if settings.get(name, {}).get("value", "auto") != "auto"
    }
    figures |= {label: short(settings[name]["value"]) for name, label in used.items()} | share_fitted(result)
    maps, doubts, status = list[Viewer](), list[Viewer](), list[Viewer]()
    if data.image is not None:
        mask = Region.of("mask", 1, data.image.mask)
        reference = [data.reference_region] if data.reference_region else []
        slicer = Slicer(data.image.grid, mask, [("mask", [mask]), ("reference", reference)])
        layers = sorted(result.layers.items(), key=lambda item: item[0] not in titles)
        for name, layer in layers:
            if name == "status":
                status.append(slicer.classes(layer, {s: s.text for s in Status if s != Status.OUTSIDE_MASK}))
            elif name.endswith("_sd"):
                doubts.append(slicer.map(layer, 10, "viridis"))
            else:
                maps.append(slicer.map(layer, 32 if name == main.name else 16 if name in titles else 8))
    return Page(
        f"Dynamic PET: {model.title}",
        figures,
        [
            Section("Maps", "Drag a slider to step through the slices. Black voxels have no value.", maps),
            Section("Regions", "Each value is the fit of the region's mean curve.", table=result.table),
            Section("Blood", charts=_blood_charts(analysis.arterial, data.end) if analysis.arterial else []),
            _fits(analysis),
            _logan(analysis),
            Section("Uncertainty", viewers=doubts),
            Section("Head motion", charts=_motion_charts(data.motion) if data.motion else []),
            status_section(result, status),
        ],
    )


def _blood_charts(arterial: Arterial, end: float) -> list[Chart]:
    blood, time = arterial.measured, end * np.linspace(0, 1, 230) ** 3
    names = {"aif": ("given input", 0), "plasma": ("plasma", 3), "whole_blood": ("whole blood", 1)}
    traces = [
        Trace(t, v / 1000, "points", names[k][1], names[k][0]) for k, (t, v) in blood.samples.items() if k in names
    ]
    traces += [
        Trace(time, blood.whole_blood(time) / 1000, "thin", 1),
        Trace(time, blood.plasma(time) / 1000, label="input"),
    ]
    late = [replace(trace, y=np.where(trace.x >= min(4, end / 2), trace.y, np.nan)) for trace in traces]
    charts = [
        Chart("The peak", "min", "kBq/mL", traces, "as sampled, before the delay", x_end=min(4, end)),
        Chart("The tail", "min", "kBq/mL", late, "the input is parent tracer in plasma", x_end=end * 1.02),
    ]
    if parent := blood.parent_fraction:
        fraction = [Trace(parent.time, parent.fraction, "points", 2), Trace(time, parent(time), colour=2)]
        charts.append(Chart("Parent fraction", "min", "fraction", fraction, parent.model))
    return charts


def _fits(analysis: Analysis) -> Section:
    table, main = analysis.result.table, analysis.model.outputs[0]
    shown, note = charted(table)
    scale, units = (1e-3, "kBq/mL") if analysis.data.units else (1.0, "as given")
    charts = []
    for index in shown:
        parts = [
            (group.voxels[column], group.block, fit.fitted, column)
            for group, fit in zip(analysis.data.groups, analysis.fits, strict=True)
            for column in np.flatnonzero(group.regions == index)
        ]
        if not parts:
            continue
        _, block, fitted, column = max(parts, key=lambda part: part[0])
        time, measured, row = block.timing.mid, block.curves[:, column] * scale, table[index]
        curve = np.full(len(time), np.nan) if fitted is None else fitted[:, column] * scale
        residuals = 100 * (measured - curve) / np.maximum(np.abs(curve), 0.25 * np.abs(measured).max())
        value = (
            f"{main.title} {short(row[main.name])} ± {short(row.get(f'{main.name}_sd', np.nan))}; {row['status_text']}"
        )
        traces = [Trace(time, curve, colour=1), Trace(time, measured, "points")]
        charts.append(Chart(row["region"], "min", units, traces, value, [Trace(time, residuals, "points")]))
    return Section("Fits", f"Measured points, the model, and their difference.{note}", charts=charts)


def _logan(analysis: Analysis) -> Section:
    """Logan's method on the same input, for comparison. A scan that it cannot use gets no such section."""
    study, table, section = analysis.model.study, analysis.result.table, Section("Logan's plot")
    name, title = study.target.name, study.target.title
    if analysis.model.outputs[0].name != name or not analysis.data.groups:
        return section
    group = max(analysis.data.groups, key=lambda group: group.voxels.sum())
    with suppress(ModelError):
        logan = Logan(study)
        slopes, (x, y) = logan.fit(group.block).values[name], logan.plot(group.block)
        rows, late = [table[index] for index in group.regions], group.block.timing.after(logan.t_star, 3)
        traces = []
        for colour, column in enumerate(np.unique(np.linspace(0, len(rows) - 1, _LOGAN_CURVES).astype(int))):
            column = np.argsort(slopes)[column]
            across, up = x[:, column], y[:, column]
            usable = (across >= 0) & (across <= across[late].max()) & (up >= 0) & (up <= up[late].max())
            line = up[late].mean() + slopes[column] * (across[late] - across[late].mean())
            traces += [
                Trace(across[usable], up[usable], "points", colour, rows[column]["region"]),
                Trace(across[late], line, colour=colour),
            ]
        source, ours = "Cp" if study.blood else "reference", np.array([row[name] for row in rows])
        section.charts = [Chart(f"From t* = {logan.t_star:.3g} min", f"∫{source} / C (min)", "∫C / C (min)", traces)]
        if type(analysis.model) is not Logan:
            difference = 100 * (slopes / ours - 1)
            section.note = (
                f"Logan's {title} differs from this run's by {spread(difference)} percent, as median (5–95%) of "
                "regions."
            )
            section.charts.append(
                Chart("Logan against this run", title, "difference (%)", [Trace(ours, difference, "points")])
            )
            section.table = [
                {
                    "region": row["region"],
                    title: row[name],
                    f"Logan's {title}": float(slope),
                    "difference (%)": float(percent),
                }
                for row, slope, percent in zip(rows, slopes, difference, strict=True)
            ]
    return section


def _motion_charts(motion: Motion) -> list[Chart]:
    note = "corrected" if motion.corrected else "too small to correct"
    kinds = (("Shift", "mm", motion.translation_mm), ("Rotation", "degrees", motion.rotation_degrees))
    axes = ("left", "posterior", "superior")
    return [
        Chart(
            title,
            "min",
            units,
            [Trace(motion.minutes, values[:, n], colour=n, label=axis) for n, axis in enumerate(axes)],
            note,
        )
        for title, units, values in kinds
    ]
