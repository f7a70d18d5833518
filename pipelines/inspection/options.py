"""The options of `inspect`."""

from dataclasses import dataclass

from tracermap.pipelines.options import parsers
from tracermap.pipelines.options.groups import path, switch
from tracermap.pipelines.options.job import Job


@dataclass(frozen=True, kw_only=True)
class InspectOptions:
    """List each series found, and how its timing, units and decay reference were read."""

    dataset: str | None = path("A folder, zip or file.", parse=parsers.text, position="PATH")
    json: bool = switch("Print JSON.")


INSPECT = Job("inspect", InspectOptions, "tracermap.pipelines.inspection.job:run")
