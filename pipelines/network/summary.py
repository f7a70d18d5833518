"""What someone who has only the PACS must know of a result."""

from tracermap.imaging.dicom.summary import Summary
from tracermap.pipelines.results.base import Result
from tracermap.pipelines.results.text import short
from tracermap.version import __version__

_TITLES = {"pet": "Kinetic maps", "tia": "Time-integrated activity", "dose": "Absorbed dose"}
_MOST_REGIONS = 200


def summary_of(result: Result) -> Summary:
    record = result.record
    rows = [
        f"{row['region']}: " + "; ".join(f"{name} {short(value)}" for name, value in row.items() if name != "region")
        for row in result.table[:_MOST_REGIONS]
    ]
    sections = [
        ("Needs attention", result.warnings),
        ("Main results", result.headline),
        ("Regions", rows),
        ("Series used", record.results.get("chosen", [])),
        ("Methods", record.methods),
        ("Software", [f"tracermap {__version__}: research software, not a medical device."]),
    ]
    title = ", ".join(filter(None, (_TITLES[result.command], record.label)))
    return Summary(title, [(heading, record.redact(lines)) for heading, lines in sections])
