"""What a page says first of a run's checks."""

from dataclasses import dataclass
from typing import Literal

from tracermap.pipelines.report.numbers import counted
from tracermap.pipelines.results.checks import Finding, Outcome


@dataclass(frozen=True)
class Banner:
    warnings: list[str]
    findings: list[Finding]

    @property
    def level(self) -> Literal["passed", "incomplete", "attention"]:
        if self.warnings or self.having(Outcome.WARNED):
            return "attention"
        return "incomplete" if self.skipped or not self.findings else "passed"

    @property
    def verdict(self) -> str:
        if self.level == "passed":
            return "Every check that applies ran and passed"
        if self.level == "incomplete":
            return "No warnings, but not everything was checked"
        return "Needs attention" + f": {counted(len(self.warnings), 'warning')}" * bool(self.warnings)

    @property
    def skipped(self) -> list[Finding]:
        return self.having(Outcome.NOT_RUN, Outcome.OFF)

    def having(self, *outcomes: Outcome) -> list[Finding]:
        return [finding for finding in self.findings if finding.outcome in outcomes]
