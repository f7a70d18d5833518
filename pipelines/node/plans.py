"""What passes between the node and the processes that it starts."""

from typing import Any

import msgspec

from tracermap.pipelines.node.rules import Rule

INPUT, RESULT = "input", "result"
"""The folders in a task's scratch."""


class Plan(msgspec.Struct):
    """What to do for one injection. Paths count from the patient's `received`."""

    jobs: list[str]
    title: str
    scans: list[str]
    """The folders of all its series, used or not. By them a case is known again."""
    studies: list[str]
    refusal: str = ""
    used: list[str] = []
    """The folders of the scans to use, the earliest first."""
    contours: list[str] = []
    """Files."""
    files: list[str] = []
    """All that the jobs may see."""
    fingerprint: str = ""
    warnings: list[str] = []
    """About what was left out of those files."""
    options: dict[str, dict[str, Any]] = {}


class Findings(msgspec.Struct):
    plans: list[Plan]
    contents: dict[str, str]
    """Of each study."""
    unused: dict[str, str]
    """For each study that no plan has, why not."""


class LookThrough(msgspec.Struct, tag=True):
    received: str
    rules: list[Rule]
    settle_s: float
    accept_cropped: bool


class Compute(msgspec.Struct, tag=True):
    received: str
    plan: Plan
    scratch: str
    label: str
    version: int
    earlier: str | None
    """The folder of the version that this one replaces."""


class Reply(msgspec.Struct):
    findings: Findings | None = None
    warnings: int = 0
    refusal: str = ""
    failure: str = ""
