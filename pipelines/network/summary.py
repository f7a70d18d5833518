"""What someone who has only the PACS must know of a result."""

import warnings
from collections.abc import Sequence
from pathlib import Path

from tracermap.pipelines.results.base import Result
from tracermap.version import __version__

SUMMARY = "summary.dcm"
Sections = list[tuple[str, Sequence[str]]]
_MOST_REGIONS = 200


def add_summary(
    result: Result, folder: Path, first: Sections | None = None, replaced: Sequence[Path] = (), mark: str = ""
) -> None:
    """Beside the maps in `folder`. `replaced` are the summaries of earlier results."""
    from pydicom import dcmread

    from tracermap.imaging.dicom.summary import write_summary

    title, sections = _content(result)
    with warnings.catch_warnings(action="ignore"):  # they would quote the patient's name
        maps = [dcmread(file, stop_before_pixels=True) for file in sorted(folder.glob("*.dcm"))]
        sections = [sections[0], *(first or []), *sections[1:]]
        write_summary(folder / SUMMARY, f"{mark}Summary: {title}", sections, maps, [dcmread(f) for f in replaced])


def _content(result: Result) -> tuple[str, Sections]:
    from tracermap.pipelines.report.summary import summarize

    summary, record = summarize(result), result.record
    banner, title = summary.banner, ", ".join(filter(None, (summary.title, summary.label)))
    headings, rows = (summary.table.headings, summary.table.rows) if summary.table else ([], [])
    regions = [
        f"{row[0]}: "
        + "; ".join(f"{heading} {cell}" for heading, cell in zip(headings[1:], row[1:], strict=True) if cell)
        for row in rows[:_MOST_REGIONS]
    ]
    regions += [f"The report has {len(rows) - _MOST_REGIONS} more."] * (len(rows) > _MOST_REGIONS)
    return summary.title, [
        ("Title", [title, summary.subtitle, summary.time]),
        ("Checks", [f"{banner.verdict}.", *banner.warnings]),
        ("Not checked", [f"{finding.check}: {finding.note}" for finding in banner.skipped]),
        ("Main figures", [str(figure) for figure in summary.figures]),
        ("Regions", regions),
        ("Notes", list(dict.fromkeys([*summary.notes, *result.headline]))),
        ("Methods", [*record.methods, *(f"[{n}] {each}" for n, each in enumerate(record.citations, start=1))]),
        ("Software", [f"tracermap {__version__}: research software, not a medical device."]),
    ]
