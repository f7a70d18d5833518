"""Which checks applied to a run, and how each ended. A report is green only if every one ran and passed.

A check that fails outright stops the run, so it never gets here. One that does not apply, as motion to a table, is not
noted at all. They are kept in the record's `results`, and so in `run.json`.
"""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from enum import StrEnum
from typing import Any

from tracermap.pipelines.results.record import Record


class Outcome(StrEnum):
    WARNED = "warned"
    NOT_RUN = "could not run"
    OFF = "off"
    PASSED = "passed"


@dataclass(frozen=True)
class Check:
    name: str
    question: str
    """What it looks at, as one sentence."""


COLUMNS = Check("Columns", "Every column and row of the tables is accounted for.")
MASKS = Check("Masks", "The masks lie on the tissue that the image shows.")
STATUSES = Check("Fits", "The model follows the curves, and few fits have a remark or lack a value.")
MOTION = Check("Motion", "The head stays where it was at the start.")
FRAMES = Check("Faulty frames", "Each frame lies on a smooth curve through the others.")
ARRIVAL = Check("Time of injection", "Tracer arrives when the time of injection says that it should.")
BLOOD = Check("Blood", "The blood's units, amount and parent fraction are plausible.")
ANATOMY = Check("Anatomy", "The MR or CT shows the same anatomy as the PET, once it is registered.")
PARTIAL_VOLUME = Check("Partial volume", "Each region is one even tissue, as its correction assumes.")
ACTIVITY = Check("Activity in the scans", "No scan holds more than the injection and its decay allow.")
REGISTRATION = Check("Registration", "Each later scan matches the first, once it is aligned.")
EXTRAPOLATION = Check("Extrapolation", "At most half of a curve's integral lies beyond its last reading.")
VOXEL_SUMS = Check("Map against regions", "The map's sum in each region agrees with the fit of the region's curve.")
CT = Check("CT", "The CT covers the activity, and lines up with it.")
NOISE = Check("Monte Carlo noise", "The noise of the hottest voxels is as low as was asked for.")
CYCLES = Check("Registration of cycles", "Each later cycle matches the first, once it is aligned.")
COVERAGE = Check("Regions' voxels", "Nearly all voxels of each region have a dose.")
OUTLIERS = Check("Outliers", "No run's value lies far from those of the others.")


@dataclass(frozen=True)
class Finding:
    check: str
    outcome: str
    note: str
    """The check's question or, where it did not run, the reason."""


def note_check(record: Record, check: Check, outcome: Outcome, reason: str = "") -> None:
    """`reason` is a sentence that says why a check was off or could not run."""
    _add(record, Finding(check.name, outcome.value, reason or check.question))


@contextmanager
def checking(record: Record, check: Check) -> Iterator[None]:
    """The check has passed unless the block adds a warning."""
    before = len(record.warnings)
    yield
    note_check(record, check, Outcome.WARNED if len(record.warnings) > before else Outcome.PASSED)


def carry_checks(record: Record, earlier: Record) -> None:
    """A result is no better checked than the one that it builds on."""
    for finding in findings(earlier.results):
        _add(record, finding)


def findings(results: Mapping[str, Any]) -> list[Finding]:
    """From a record's `results`. A check that was made several times has passed only if it always did."""
    stored = [Finding(each["check"], each["outcome"], each["note"]) for each in results.get("checks", [])]
    doubted = {each.check for each in stored if each.outcome != Outcome.PASSED}
    return [each for each in stored if each.outcome != Outcome.PASSED or each.check not in doubted] or [
        Finding("All checks", Outcome.NOT_RUN.value, "An earlier release wrote this result, and did not list them.")
    ]


def _add(record: Record, finding: Finding) -> None:
    known = record.results.get("checks", [])
    if vars(finding) not in known:
        record.note(checks=[*known, dict(vars(finding))])
