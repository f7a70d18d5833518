"""The options of `demo`."""

from dataclasses import dataclass

from tracermap.pipelines.options.groups import Computing, Writing, output
from tracermap.pipelines.options.job import Job


@dataclass(frozen=True, kw_only=True)
class DemoOptions:
    """Simulate brain and body PET, serial SPECT and a ward's readings, run the jobs, and compare with the truth."""

    out: str | None = output("The folder to write.", position="OUT")
    writing: Writing
    computing: Computing


DEMO = Job("demo", DemoOptions, "tracermap.pipelines.demo.job:run")
