"""Which checks applied to a run, and how each ended. A report is green only if every one ran and passed.

A check that fails outright stops the run, so it never gets here. One that does not apply, as motion to a table, is not
noted at all. They are kept in the record's `results`, and so in `run.json`.
"""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from enum import StrEnum
from typing import Any

import msgspec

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


COLUMNS = Check("Columns", "Is every column and row of the tables accounted for?")
MASKS = Check("Masks", "Do the masks lie on the tissue that the image shows?")
STATUSES = Check("Fits", "Does the model follow the curves, with few remarks or missing values?")
MOTION = Check("Motion", "Does the head stay where it was at the start?")
FRAMES = Check("Faulty frames", "Does each frame lie on a smooth curve through the others?")
ARRIVAL = Check("Time of injection", "Does tracer arrive when the time of injection says that it should?")
BLOOD = Check("Blood", "Are the blood's units, amount and parent fraction plausible?")
ANATOMY = Check("Anatomy", "Does the MR or CT show the same anatomy as the PET, once it is registered?")
PARTIAL_VOLUME = Check("Partial volume", "Is each region one even tissue, as its correction assumes?")
ACTIVITY = Check("Activity in the scans", "Does each scan hold no more than the injection and its decay allow?")
REGISTRATION = Check("Registration", "Does each later scan match the first, once it is aligned?")
EXTRAPOLATION = Check(
    "Extrapolation", "Is at least half of each curve's integral measured, now or in an earlier cycle?"
)
CURVE_SHAPE = Check("Shape of the curves", "Are there enough readings to test the fitted curve?")
VOXEL_SUMS = Check("Map against regions", "Does the map's sum in each region agree with the fit of the region's curve?")
CT = Check("CT", "Does the CT cover the activity, and line up with it?")
NOISE = Check("Monte Carlo noise", "Is the noise of the hottest voxels as low as was asked for?")
CYCLES = Check("Registration of cycles", "Does each later cycle match the first, once it is aligned?")
COVERAGE = Check("Regions' voxels", "Do nearly all voxels of each region have a dose?")
OUTLIERS = Check("Outliers", "Does each run's value lie near those of the others?")


@dataclass(frozen=True)
class Finding:
    check: str
    outcome: Outcome
    note: str
    """The check's question or, where it did not run, the reason."""


def note_check(record: Record, check: Check, outcome: Outcome, reason: str = "") -> None:
    """`reason` is a sentence that says why a check was off or could not run."""
    _add(record, Finding(check.name, outcome, reason or check.question))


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
    try:
        stored = msgspec.convert(results.get("checks", []), list[Finding])
    except msgspec.ValidationError:
        return [Finding("All checks", Outcome.NOT_RUN, "Their list in run.json is damaged.")]
    doubted = {each.check for each in stored if each.outcome != Outcome.PASSED}
    return [each for each in stored if each.outcome != Outcome.PASSED or each.check not in doubted] or [
        Finding("All checks", Outcome.NOT_RUN, "An earlier release wrote this result, and did not list them.")
    ]


def _add(record: Record, finding: Finding) -> None:
    known = record.results.get("checks", [])
    if (plain := msgspec.to_builtins(finding)) not in known:
        record.note(checks=[*known, plain])
