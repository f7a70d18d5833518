"""The options of `inspect`."""

from dataclasses import dataclass

from tracermap.pipelines.options import parsers
from tracermap.pipelines.options.groups import Tables, choice, path, switch
from tracermap.pipelines.options.job import Job


@dataclass(frozen=True, kw_only=True)
class InspectOptions:
    """List each series found, and how its timing, units and decay reference were read; or a table's columns."""

    dataset: str | None = path("A folder, zip, image or table.", parse=parsers.text, position="PATH")
    tables: Tables
    date_order: str | None = choice(
        "How to read a table's dates such as 01/02/2024.", "dmy", "mdy", heading=Tables.heading
    )
    json: bool = switch("Print JSON.")


INSPECT = Job("inspect", InspectOptions, "tracermap.pipelines.inspection.job:run")
