"""`inspect`: what was found, and where each fact came from."""

import json
import sys
from dataclasses import dataclass, field
from itertools import zip_longest
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from tracermap.imaging.errors import InputError
from tracermap.imaging.load import find
from tracermap.imaging.series import Series
from tracermap.imaging.tables.account import account_lines
from tracermap.imaging.tables.sheet import is_table
from tracermap.pipelines.inspection.options import InspectOptions
from tracermap.pipelines.inspection.tables import describe_table
from tracermap.pipelines.options.job import Request, require
from tracermap.pipelines.results.record import Record
from tracermap.pipelines.sources import note_series
from tracermap.pipelines.tables import hints_of, note_unused_hints

if TYPE_CHECKING:
    from tracermap.imaging.dicom.catalogue import Entry

_MOST_HEADINGS = 200


@dataclass(frozen=True)
class Inspection:
    series: list[dict[str, Any]]
    as_json: bool
    warnings: list[str] = field(default_factory=list)
    tables: list[dict[str, Any]] = field(default_factory=list)
    files: list[str] = field(default_factory=list)
    """Those of the series that are not DICOM. A screen shows their names, and a log or a pipe only their numbers."""

    def summary(self) -> str:
        if self.as_json:
            return json.dumps({"series": self.series, "tables": self.tables}, indent=2)
        lines = [line for table in self.tables for line in account_lines(table, _MOST_HEADINGS)]
        for found, file in zip_longest(self.series, self.files * sys.stdout.isatty()):
            lines.append(f"Series {found['title']}" + (f" ({Path(file).name})" if file else ""))
            if "shape" in found:
                shape, size = (" x ".join(f"{n:g}" for n in found[key]) for key in ("shape", "voxel_mm"))
                lines.append(f"  {found['kind']}: {shape} voxels of {size} mm, {found['frames']} frame(s)")
            for name, fact in found.get("facts", {}).items():
                value = fact["value"]
                if isinstance(value, list):
                    value = ", ".join(f"{n:g}" for n in value[:6]) + f", ..., {value[-1]:g}" * (len(value) > 6) + " s"
                lines.append(f"  {name.replace('_', ' '):18} {value}  [{fact['source']}]")
            lines += [f"  ! {text}" for text in found["problems"] + found.get("warnings", [])]
        return "\n".join(lines)


def run(request: Request[InspectOptions]) -> Inspection:
    options, record = request.options, Record("inspect")
    path, hints = Path(require(options.dataset, "the path")), hints_of(options.tables, None)
    if is_table(path):
        record.note(tables=describe_table(path, hints, options.date_order))
        note_unused_hints(record, hints)
        return Inspection([], options.json, record.warnings, record.results["tables"])
    note_unused_hints(record, hints)
    if options.date_order:
        record.ignore("date_order", "The input is not a table")
    entries, images = find(path)
    described = [{"title": str(number), **_describe(image)} for number, image in enumerate(images, start=1)]
    described = Record.of(request).redact(described + [_describe_entry(entry) for entry in entries])
    return Inspection(described, options.json, record.warnings, files=[image.source for image in images])


def _describe_entry(entry: "Entry") -> dict[str, Any]:
    found = {"title": entry.title, "number": entry.number, "uid": entry.uid, "modality": entry.modality, "problems": []}
    try:
        return found | (_describe(entry.read()) if entry.modality in ("PT", "NM", "CT") else {})
    except InputError as error:
        return found | {"problems": [str(error)]}


def _describe(series: Series) -> dict[str, Any]:
    record, timeline, problems = Record("inspect"), series.timeline, []
    note_series(record, series)
    for check in (timeline.frames, timeline.injected, timeline.to_injection, series.to_becquerel):
        try:
            check()
        except InputError as error:
            problems += [error.problem] * (series.modality != "CT")
    start = timeline.start
    if start is not None and timeline.injection is None:
        record.set(
            "frame_times_from_scan_start",
            (start.min(axis=1) - start.min()).tolist(),
            "read",
            source=series.facts.origins.get("frame times"),
        )
    return {
        "kind": series.kind,
        "shape": list(series.grid.shape[::-1]),
        "voxel_mm": np.round(series.grid.spacing[::-1], 4).tolist(),
        "frames": series.voxels.shape[0],
        "times_differ_by_slice": bool(start is not None and np.ptp(start, axis=1).any()),
        "facts": {
            name: {"value": fact["value"], "source": fact.get("source", "")} for name, fact in record.settings.items()
        },
        "problems": list(dict.fromkeys(problems)),
        "warnings": record.warnings,
    }
