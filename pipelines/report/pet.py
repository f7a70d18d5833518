"""What the report shows of a PET run."""

from dataclasses import replace

import numpy as np

from tracermap.imaging.tables.write import Row
from tracermap.kinetics.core.contract import Quantity
from tracermap.kinetics.core.status import Status
from tracermap.kinetics.inputs.function import InputFunction
from tracermap.pipelines.report.charts import Chart, Trace
from tracermap.pipelines.report.page import (
    MAPS_NOTE,
    Page,
    Section,
    column_of,
    note_on_drawn,
    of_regions,
    share_fitted,
    spread,
    status_section,
)
from tracermap.pipelines.report.slices import Slicer, Viewer
from tracermap.pipelines.results.pet import LoganPlot, Motion, PetImageDetails, PetResult
from tracermap.pipelines.results.statuses import rows_to_draw
from tracermap.pipelines.results.text import setting_text, short

_LOGAN_CURVES, _STABILITY_CURVES = 6, 8


def pet_page(result: PetResult) -> Page:
    main, image, given = result.quantity, result.image, result.input_function
    titles = {main.name: main.title} | ({"dvr": "DVR"} if "dvr" in result.table[0] else {})
    figures = {k: v for name, title in titles.items() for k, v in of_regions(title, result.table, name).items()}
    figures |= {each.title: setting_text(each) for each in result.settings.values() if each.title}
    maps, deviations, status = _viewers(result, image, list(titles)) if image else ([], [], [])
    end = max((float(fits.frames.end[-1]) for fits in result.fits), default=0.0)
    return Page(
        f"Dynamic PET: {result.title}",
        figures | share_fitted(result),
        [
            Section("Maps", MAPS_NOTE, maps),
            Section("Regions", "Each value is the fit of the region's mean curve.", table=result.table),
            Section(
                "Blood",
                charts=_blood_charts(given, end, result.in_becquerel) if given and given.samples and end else [],
            ),
            _fits(result),
            _stability(result.tables.get("stability", []), main),
            _logan(result, result.logan) if result.logan else Section("Logan's plot"),
            Section("Uncertainty", viewers=deviations),
            Section("Head motion", charts=_motion_charts(image.motion) if image and image.motion else []),
            status_section(result, status),
        ],
    )


def _viewers(result: PetResult, image: PetImageDetails, main: list[str]) -> tuple[list[Viewer], ...]:
    layers = dict(result.layers)
    status = layers.pop("status")
    slicer = Slicer.outlining(image.view, {"reference": [image.reference] if image.reference else []})
    mask = image.view.thinned(status.voxels) != Status.OUTSIDE_MASK
    slicer = replace(slicer, outlines={"mask": mask, **slicer.outlines})
    # By name, since a result that was loaded has its maps in that order.
    names = sorted(layers, key=lambda name: (name.removesuffix("_sd") not in main, name))
    estimates = [name for name in names if not name.endswith("_sd")]
    return (
        [slicer.map(layers[name], 32 if name == main[0] else 16 if name in main else 8) for name in estimates],
        [slicer.map(layers[name], 10, "viridis") for name in names if name.endswith("_sd")],
        [slicer.statuses(status)],
    )


def _blood_charts(blood: InputFunction, end: float, in_becquerel: bool) -> list[Chart]:
    scale, units = (1000, "kBq/mL") if in_becquerel else (1, "as given")
    time = end * np.linspace(0, 1, 230) ** 3
    names = {"aif": ("given input", 0), "plasma": ("plasma", 3), "whole_blood": ("whole blood", 1)}
    traces = [
        Trace(t, v / scale, "points", names[k][1], names[k][0]) for k, (t, v) in blood.samples.items() if k in names
    ]
    traces += [
        Trace(time, blood.whole_blood(time) / scale, "thin", 1),
        Trace(time, blood.curve(time) / scale, label="input"),
    ]
    late = [replace(trace, y=np.where(trace.x >= min(4, end / 2), trace.y, np.nan)) for trace in traces]
    charts = [
        Chart("The peak", "min", units, traces, "as sampled, before the delay", x_end=min(4, end)),
        Chart("The tail", "min", units, late, "the input is parent tracer in plasma", x_end=end * 1.02),
    ]
    if parent := blood.parent_fraction:
        fraction = [Trace(parent.time, parent.fraction, "points", 2), Trace(time, parent(time), colour=2)]
        charts.append(Chart("Parent fraction", "min", "fraction", fraction, parent.model))
    return charts


def _fits(result: PetResult) -> Section:
    scale, units = (1e-3, "kBq/mL") if result.in_becquerel else (1.0, "as given")
    charts = []
    for index in rows_to_draw(result.table):
        parts = [(fits, column) for fits in result.fits for column in np.flatnonzero(fits.rows == index)]
        if not parts:
            continue
        fits, column = max(parts, key=lambda part: part[0].voxels[part[1]])
        time, measured, curve = fits.frames.mid, fits.measured[:, column] * scale, fits.predicted[:, column] * scale
        residuals = 100 * (measured - curve) / np.maximum(np.abs(curve), 0.25 * np.abs(measured).max())
        row, traces = result.table[index], [Trace(time, curve, colour=1), Trace(time, measured, "points")]
        note = _value_of(row, result.quantity)
        charts.append(Chart(row["region"], "min", units, traces, note, [Trace(time, residuals, "points")]))
    return Section(
        "Fits", f"Measured points, the model, and their difference.{note_on_drawn(result.table)}", charts=charts
    )


def _stability(rows: list[Row], main: Quantity) -> Section:
    """One chart and a row for each earlier end, however many regions there are."""
    ends = np.unique(column_of(rows, "end_min"))
    if len(ends) < 2:
        return Section("Stability")
    changes, names = column_of(rows, "change_percent").reshape(-1, len(ends)), [r["region"] for r in rows[:: len(ends)]]
    # Of many regions, those that change least and most are drawn, and some between.
    ranked = np.argsort(np.nan_to_num(changes).sum(axis=1))
    drawn = ranked[np.unique(np.linspace(0, len(ranked) - 1, _STABILITY_CURVES).astype(int))]
    traces = [Trace(ends, changes[row], colour=colour, label=names[row]) for colour, row in enumerate(drawn)]
    return Section(
        "Stability",
        f"How {main.title} would differ had the scan ended earlier. A drift means that the scan's length matters.",
        charts=[Chart(main.title, "end of scan (min)", "change (%)", traces)],
        table=[
            {
                "end (min)": end,
                "regions compared": int(np.isfinite(change).sum()),
                "change (%), median (5–95%)": spread(change),
            }
            for end, change in zip(ends[:-1].tolist(), changes.T, strict=False)
        ],
    )


def _value_of(row: Row, main: Quantity) -> str:
    return f"{main.title} {short(row[main.name])} ± {short(row.get(f'{main.name}_sd', np.nan))}; {row['status_text']}"


def _logan(result: PetResult, plot: LoganPlot) -> Section:
    rows, name, title = [result.table[index] for index in plot.rows], result.quantity.name, result.quantity.title
    source = "Cp" if name == "dv" else "reference"
    lines = Chart(f"From t* = {plot.t_star:.3g} min", f"∫{source} / C (min)", "∫C / C (min)", _logan_traces(plot, rows))
    if result.method == "logan":
        return Section("Logan's plot", charts=[lines])
    ours = np.array([row[name] for row in rows])
    difference = 100 * (plot.slopes / ours - 1)
    return Section(
        "Logan's plot",
        f"Logan's {title} differs from this run's by {spread(difference)} percent, as median (5–95%) of regions.",
        charts=[lines, Chart("Logan against this run", title, "difference (%)", [Trace(ours, difference, "points")])],
        table=[
            {"region": row["region"], title: row[name], f"Logan's {title}": slope, "difference (%)": percent}
            for row, slope, percent in zip(rows, plot.slopes.tolist(), difference.tolist(), strict=True)
        ],
    )


def _logan_traces(plot: LoganPlot, rows: list[Row]) -> list[Trace]:
    """The points and lines of a few regions that span the slopes."""
    ranks, late, traces = np.unique(np.linspace(0, len(rows) - 1, _LOGAN_CURVES).astype(int)), plot.late, []
    for colour, column in enumerate(np.argsort(plot.slopes)[ranks]):
        x, y = plot.x[:, column], plot.y[:, column]
        usable = (x >= 0) & (x <= x[late].max()) & (y >= 0) & (y <= y[late].max())
        line = y[late].mean() + plot.slopes[column] * (x[late] - x[late].mean())
        traces.append(Trace(x[usable], y[usable], "points", colour, rows[column]["region"]))
        traces.append(Trace(x[late], line, colour=colour))
    return traces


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
