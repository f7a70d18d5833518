"""What the report shows of time-integrated activity."""

from tracermap.pipelines.report import sections
from tracermap.pipelines.report.charts import Chart
from tracermap.pipelines.report.columns import readable
from tracermap.pipelines.report.page import Page, Section
from tracermap.pipelines.report.pictures import overlay
from tracermap.pipelines.report.readings import activities, curve_charts, integral_column, reading_rows
from tracermap.pipelines.report.scene import Scene
from tracermap.pipelines.report.summary import result_columns, summarize
from tracermap.pipelines.results.tia import TiaImageDetails, TiaResult

_METHODS = {"ml": "ML1+ML2", "aicc": "Best by AICc"}


def page(result: TiaResult) -> Page:
    summary, scene = summarize(result), scene_of(result)
    notes = ["The shaded part is extrapolated beyond the last reading.", *sections.note_on_drawn(len(result.table))]
    shown = []
    if surrogate := result.record.results.get("surrogate"):
        shown = [f"A reading is {surrogate}'s, as it was measured. An activity or an integral is {result.nuclide}'s."]
    own = [
        sections.main_table("Regions" if result.image else "Results", summary, scene),
        sections.viewer_section(scene),
        Section("Curves", notes + shown, charts=charts_of(result)),
        _registration(result.image, scene) if result.image and scene else Section("Registration"),
        _activities(result)
        if result.image
        else Section("Readings", notes[1:], tables=[readable(reading_rows(result))]),
        sections.further_columns(result, summary, scene),
        _other_fits(result),
        sections.all_maps(scene),
    ]
    return sections.page_of(result, summary, own, ["curves", "curves_pvc"])


def scene_of(result: TiaResult) -> Scene | None:
    if (image := result.image) is None or not result.layers:
        return None
    return Scene.of(image.view, result.layers, ["tiac", "tia"], image.regions, image.preview, is_therapy=True)


def charts_of(result: TiaResult) -> list[Chart]:
    return curve_charts(result)


def _activities(result: TiaResult) -> Section:
    tables = []
    for name, title in (("curves", "As measured"), ("curves_pvc", "Corrected")):
        rows = [
            {title: region} | {f"At {hours:g} h (MBq)": value for hours, value in own.items()}
            for region, own in activities(result, name).items()
        ]
        tables += [readable(rows)] if rows else []
    return Section("Activity in each scan", tables=tables)


def _other_fits(result: TiaResult) -> Section:
    columns, rows = result_columns(result), []
    for plot in result.plots:
        row = result.table[plot.row]
        if column := integral_column(row, columns):
            integrals = {_METHODS.get(name, name): value for name, value in plot.integrals.items()}
            rows.append({columns["region"].title: row["region"], "integral": column.heading, **integrals})
    return Section("Other fits", ["The same readings by each method that has enough of them."], tables=[readable(rows)])


def _registration(image: TiaImageDetails, scene: Scene) -> Section:
    scans = [backdrop for backdrop in scene.preview.backdrops if backdrop.kind == "scan"]
    pictures = [overlay(scene, f"{later.title}, over the first", scans[0], later) for later in scans[1:]]
    note = (
        "Coloured fringes on opposite sides of an organ mean misalignment. An even tint is only a change of uptake. "
        "The viewer can show each scan under the regions' outlines."
    )
    table = readable([{"scan": str(n), **scan.row} for n, scan in enumerate(image.scans, start=1)])
    return Section("Scans", [note] * bool(pictures), pictures, tables=[table])
