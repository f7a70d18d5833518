"""What the report shows of a PET run."""

from dataclasses import replace

import numpy as np

from tracermap.imaging.grid import Grid
from tracermap.imaging.tables.write import Row
from tracermap.kinetics.inputs.function import InputFunction, InputKind
from tracermap.pipelines.report import sections
from tracermap.pipelines.report.charts import RED, Axis, Chart, Style, Trace
from tracermap.pipelines.report.columns import column_of, readable
from tracermap.pipelines.report.numbers import number, spread, titled
from tracermap.pipelines.report.page import Page, Section
from tracermap.pipelines.report.pictures import contour_picture, region_picture
from tracermap.pipelines.report.scene import Scene
from tracermap.pipelines.report.summary import result_columns, summarize
from tracermap.pipelines.results.pet import Anatomy, ImageInput, LoganPlot, Motion, PetResult
from tracermap.pipelines.results.preview import Backdrop, Lattice, Preview
from tracermap.pipelines.results.statuses import rows_to_draw

_LOGAN_CURVES, _STABILITY_CURVES = 6, 8
_JOINED: tuple[Style, ...] = ("thin", "points")
_MINUTES = "Time (min)"
_SAMPLES = {"aif": ("given input", 0), "plasma": ("plasma", 3), "whole_blood": ("whole blood", RED)}


def page(result: PetResult) -> Page:
    summary, scene, image = summarize(result), scene_of(result), result.image
    fits = ["Measured points, the model, and how far the points are off.", *sections.note_on_drawn(len(result.table))]
    own = [
        sections.viewer_section(scene),
        sections.main_table("Regions", summary, scene),
        _input(result, scene),
        _anatomy(result, scene),
        Section("Fits", fits, charts=charts_of(result)),
        sections.further_columns(result, summary, scene),
        _stability(result),
        _logan(result, result.logan) if result.logan else Section("Logan's plot"),
        Section("Head motion", charts=_motion_charts(image.motion) if image and image.motion else []),
        sections.all_maps(scene),
    ]
    return sections.page_of(result, summary, own, ["fits", "stability", "input"])


def scene_of(result: PetResult) -> Scene | None:
    if (image := result.image) is None or not result.layers:
        return None
    names = {region.name for region in image.regions}
    others = [image.reference, result.image_input.voxels if result.image_input else None]
    regions = [*image.regions, *(each for each in others if each and each.name not in names)]
    main, preview = result.quantity.name, image.preview or Preview()
    if image.anatomy:
        preview = replace(preview, backdrops=[_registered(image.anatomy, image.view.grid)[0], *preview.backdrops])
    return Scene.of(image.view, result.layers, [main, f"{main}_pvc", "dvr", "dvr_pvc", "mrglu"], regions, preview)


def charts_of(result: PetResult) -> list[Chart]:
    (scale, label), main = _activity(result), result_columns(result).get(result.quantity.name)
    parts = {
        int(row): (fits, column)
        for _, fits, column, row in sorted(
            ((fits.voxels[n], fits, n, row) for fits in result.fits for n, row in enumerate(fits.rows)),
            key=lambda part: part[0],
        )
    }  # of a region that spans beds, the largest part is kept
    charts = []
    for index in filter(parts.__contains__, rows_to_draw(result.table)):
        (fits, column), row = parts[index], result.table[index]
        time, measured, curve = fits.frames.mid, fits.measured[:, column] * scale, fits.predicted[:, column] * scale
        residuals = 100 * (measured - curve) / np.maximum(np.abs(curve), 0.25 * np.abs(measured).max())
        traces = [Trace(time, curve, colour=RED), Trace(time, measured, "points")]
        facts = [f"{result.quantity.title} {main.with_units(row)}"] if main else []
        note = "; ".join(facts + [row["status_text"]] * bool(row["status"]))
        charts.append(Chart(row["region"], _MINUTES, label, traces, note, [Trace(time, residuals, "points")]))
    return charts


def _activity(result: PetResult) -> tuple[float, str]:
    return (1e-3, "Activity (kBq/mL)") if result.in_becquerel else (1.0, "Activity, as given")


def _registered(anatomy: Anatomy, grid: Grid) -> tuple[Backdrop, Backdrop]:
    step = np.rint(np.divide(anatomy.grid.spacing, grid.spacing)).astype(int)
    lattice = Lattice((0, 0, 0), tuple(step.tolist()), anatomy.grid.shape)
    return Backdrop("Anatomy", "anatomy", lattice, anatomy.shades), Backdrop(
        "PET", "activity", lattice, anatomy.pet_shades
    )


def _anatomy(result: PetResult, scene: Scene | None) -> Section:
    if scene is None or result.image is None or (anatomy := result.image.anatomy) is None:
        return Section("Anatomy")
    note = (
        f"The anatomy was moved by {anatomy.moved_mm:.1f} mm. The PET's contours should follow its edges. In the "
        "viewer, the opacity fades between it and a map."
    )
    picture = contour_picture(scene, "The registered anatomy, and the PET", *_registered(anatomy, scene.grid))
    return Section("Anatomy", [note], [picture])


def _from_image(result: PetResult, found: ImageInput, scene: Scene | None) -> Section:
    (scale, label), time = _activity(result), found.frames.mid
    kinds = [("as measured", found.measured), ("corrected for spill", found.corrected)]
    traces = [
        Trace(time, values * scale, style, colour, name)
        for colour, (name, values) in enumerate(kinds[: 1 if np.array_equal(found.measured, found.corrected) else 2])
        for style in _JOINED
    ]
    floor = float(found.measured[np.argmax(found.measured) :].min() * scale)
    chart = Chart("Whole blood in the image", _MINUTES, label, traces, "the mean of each frame", log_from=floor)
    if scene is None or found.voxels is None:
        return Section("Input", charts=[chart])
    volume = number(found.voxels.size * scene.grid.voxel_ml)
    note = (
        f"The input was read from {found.voxels.size:,} voxels ({volume} mL), which show {found.recovery:.0%} of the "
        "blood's concentration."
    )
    under = [each for each in scene.preview.backdrops if each.kind == "activity"][:1]
    return Section(
        "Input", [note], [region_picture(scene, "The voxels used", found.voxels, each) for each in under], [chart]
    )


def _input(result: PetResult, scene: Scene | None) -> Section:
    given, end = result.input_function, max((float(fits.frames.end[-1]) for fits in result.fits), default=0.0)
    if given is None or not end:
        return Section("Input")
    if result.image_input:
        section = _from_image(result, result.image_input, scene)
        return replace(section, charts=section.charts + _blood_charts(given, end, *_activity(result)))
    if given.kind is InputKind.PLASMA:
        return Section("Blood", charts=_blood_charts(given, end, *_activity(result)))
    if (means := given.frame_means) is None:
        return Section("Input")
    scale, label = _activity(result)
    traces = [Trace(means.timing.mid, means.values[:, 0] * scale, style) for style in _JOINED]
    return Section("Input", charts=[Chart("Reference region", _MINUTES, label, traces)])


def _blood_charts(blood: InputFunction, end: float, scale: float, label: str) -> list[Chart]:
    time = end * np.linspace(0, 1, 230) ** 3
    traces = [
        Trace(times, values * scale, "points", _SAMPLES[kind][1], _SAMPLES[kind][0])
        for kind, (times, values) in blood.samples.items()
        if kind in _SAMPLES
    ]
    traces += [
        Trace(time, blood.whole_blood(time) * scale, "thin", RED),
        Trace(time, blood.curve(time) * scale, label="input"),
    ]
    late = [replace(trace, y=np.where(trace.x >= min(4, end / 2), trace.y, np.nan)) for trace in traces]
    charts = [
        Chart("The peak", _MINUTES, label, traces, "as sampled, before the delay", x_end=min(4, end)),
        Chart("The tail", _MINUTES, label, late, "the input is parent tracer in plasma", x_end=end * 1.02),
    ]
    if parent := blood.parent_fraction:
        fraction = [Trace(parent.time, parent.fraction, "points", 2), Trace(time, parent(time), colour=2)]
        charts.append(Chart("Parent fraction", _MINUTES, "Fraction", fraction, parent.model))
    return charts


def _stability(result: PetResult) -> Section:
    """One chart and a row for each earlier end, however many regions there are."""
    rows, title = result.tables.get("stability", []), result.quantity.title
    ends = np.unique(column_of(rows, "end_min"))
    if len(ends) < 2:
        return Section("Stability")
    changes, names = column_of(rows, "change_percent").reshape(-1, len(ends)), [r["region"] for r in rows[:: len(ends)]]
    # Of many regions, those that change least and most are drawn, and some between.
    ranked = np.argsort(np.nan_to_num(changes).sum(axis=1).round(3), kind="stable")
    drawn = ranked[np.unique(np.linspace(0, len(ranked) - 1, _STABILITY_CURVES).astype(int))]
    traces = [Trace(ends, changes[row], colour=colour, label=names[row]) for colour, row in enumerate(drawn)]
    axis = Axis.over("End of the scan (min)", [ends], from_zero=False)
    table = [
        {
            "end_min": end,
            "regions_compared": int(np.isfinite(change).sum()),
            "Change (%), median (5 to 95%)": spread(change),
        }
        for end, change in zip(ends[:-1].tolist(), changes.T, strict=False)
    ]
    return Section(
        "Stability",
        [f"How {title} would differ had the scan ended earlier. A drift means that the scan's length matters."],
        charts=[Chart(title, "", "Change (%)", traces, x_axis=axis)],
        tables=[readable(table)],
    )


def _logan(result: PetResult, plot: LoganPlot) -> Section:
    rows, main = [result.table[index] for index in plot.rows], result.quantity
    source = "Cp" if main.name == "dv" else "reference"
    lines = Chart(f"From t* = {plot.t_star:.3g} min", f"∫{source} / C (min)", "∫C / C (min)", _logan_traces(plot, rows))
    if result.method == "logan":
        return Section("Logan's plot", charts=[lines])
    ours, heading = column_of(rows, main.name), titled(main.title, main.units)
    difference = np.round(100 * (plot.slopes / ours - 1), 1)
    table = [
        {"region": row["region"], heading: row[main.name], f"Logan's {heading}": slope, "difference_percent": percent}
        for row, slope, percent in zip(rows, plot.slopes.tolist(), difference.tolist(), strict=True)
    ]
    return Section(
        "Logan's plot",
        [f"Logan's {main.title} differs from this run's by {spread(difference)}%, as median (5 to 95%)."],
        charts=[lines, Chart("Logan against this run", heading, "Difference (%)", [Trace(ours, difference, "points")])],
        tables=[readable(table)],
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
            _MINUTES,
            titled(title, units),
            [Trace(motion.minutes, values[:, n], colour=n, label=axis) for n, axis in enumerate(axes)],
            note,
        )
        for title, units, values in kinds
    ]
