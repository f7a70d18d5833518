"""The node's settings file: its own options, and those of each job by tracer and protocol.

A table holds options, and may hold further tables: one for a job, or several under `tracer` or `protocol`. So
`[pet.tracer.FDG]` and `[tracer.FDG.pet]` say the same.
"""

import difflib
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

from tracermap.imaging import nuclides
from tracermap.imaging.errors import InputError
from tracermap.pipelines.dose.options import DOSE
from tracermap.pipelines.options.declaration import declared
from tracermap.pipelines.options.network import Sending
from tracermap.pipelines.options.settings import read_toml
from tracermap.pipelines.pet.options import PET
from tracermap.pipelines.tia.options import TIA

JOBS = {job.name: job for job in (PET, TIA, DOSE)}
RECONSTRUCTION = "reconstruction"
"""Our own key beside the jobs' options: words in the description of the series to use."""
_SET_BY_THE_NODE = {
    *("source", "dataset", "out", "like", "ct", "series", "injection", "times", "previous", "affine"),
    *("label", "dicom_out", "no_report", "overwrite", "config", "quiet", *declared(Sending)),
}
_OF_ONE_PATIENT = ("blood", "regions", "mask", "anat", "activity", "weight", "injected_at", "glucose")
_FDG = re.compile(r"flu(oro)?[ -]?de(s)?oxy[ -]?(d[ -])?glu[ck]ose")


class Facts(NamedTuple):
    """What a scan's header says, for rules to match."""

    nuclide: str | None
    tracer: str
    protocol: str


@dataclass(frozen=True)
class Rule:
    options: Mapping[str, Any]
    job: str | None = None
    tracer: str | None = None
    protocol: str | None = None

    @property
    def name(self) -> str:
        parts = [self.job, self.tracer and f"tracer.{self.tracer}", self.protocol and f"protocol.{self.protocol}"]
        return f"[{'.'.join(filter(None, parts))}]" if any(parts) else "the top"

    @property
    def rank(self) -> tuple[bool, ...]:
        """The narrower rule wins: a protocol's over a tracer's, and that over a nuclide's."""
        is_named = bool(self.tracer and not _nuclide(self.tracer))
        return bool(self.protocol), is_named, bool(self.tracer), bool(self.job)

    def fits(self, facts: Facts) -> bool:
        if self.protocol and not has_words(facts.protocol, self.protocol):
            return False
        if self.tracer and (nuclide := _nuclide(self.tracer)):
            return nuclide == facts.nuclide
        return not self.tracer or has_words(facts.tracer, self.tracer)

    def options_of(self, job: str) -> dict[str, Any]:
        """Outside a job's table, an option goes to every job that has it."""
        if self.job not in (None, job):
            return {}
        return {name: value for name, value in self.options.items() if self.job or name in _names(job)}


def _names(job: str) -> set[str]:
    return {*JOBS[job].options, *[RECONSTRUCTION] * (job != "dose")}


def _nuclide(text: str) -> str | None:
    """Only if the text is nothing else: Lu-177, but not Lu-177 PSMA."""
    found = nuclides.by_name(text)
    return found.name if found and len(_words(text)) <= 3 - (not found.name.endswith("m")) else None


def _words(text: str) -> list[str]:
    return re.findall(r"[^\W\d_]+|\d+", _FDG.sub(" fdg ", text.casefold()))


def has_words(text: str, wanted: str) -> bool:
    """Whole words in their order, in any letter case and with any separators: [11C]PBR-28 has pbr28."""
    words, sought = _words(text), "".join(_words(wanted))
    return any("".join(words[a:b]) == sought for b in range(len(words) + 1) for a in range(b))


def options_for(rules: Sequence[Rule], job: str, facts: Facts) -> dict[str, Any]:
    return _merged([rule for rule in rules if rule.fits(facts)], job)


def _merged(rules: Sequence[Rule], job: str) -> dict[str, Any]:
    options: dict[str, Any] = {}
    origins: dict[str, Rule] = {}
    for rule in sorted(rules, key=lambda rule: rule.rank):
        for name, value in rule.options_of(job).items():
            if name in origins and origins[name].rank == rule.rank and options[name] != value:
                problem = f"{origins[name].name} and {rule.name} both fit, and differ in {name}. Make one narrower."
                raise InputError("--config", problem)
            options[name], origins[name] = value, rule
    return options


def _plain_keys(table: Mapping[str, Any]) -> dict[str, Any]:
    return {key.lower().lstrip("-").replace("-", "_"): value for key, value in table.items()}


def _content(path: Path) -> tuple[dict[str, Any], dict[str, Any]]:
    """The top of the file, and its table `serve`."""
    content = _plain_keys(read_toml(path))
    if str(content.pop("format", 1)) != "1":
        raise InputError(path, "its format is not 1, which this release reads. Update tracermap.")
    return content, _plain_keys(_table(content.pop("serve", {}), "serve", path))


def _table(value: Any, name: str, path: Path) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise InputError(path, f"{name} must be a table. Write tables like [pet] and [pet.tracer.FDG].")
    return value


def node_settings(path: Path, own: Collection[str]) -> dict[str, Any]:
    top, table = _content(path)
    if "config" in top | table:
        raise InputError(path, "'config' is not an option of a settings file. Remove it.")
    return {name: value for name, value in top.items() if name in own} | table


def read_rules(path: Path, own: Collection[str]) -> list[Rule]:
    """Each is checked now, so that a slip does not wait for the first patient. `own` are the options of `serve`."""
    top = {name: value for name, value in _content(path)[0].items() if name not in own}
    rules = [rule for rule in _rules_in(top, Rule({}), path) if rule.options]
    known = {name for job in JOBS for name in _names(job)}
    for rule in rules:
        place = f"{path}, at {rule.name}"
        for name in rule.options.keys() & _SET_BY_THE_NODE:
            way_out = "Move it to the top of the file." if name in own else "Remove it."
            raise InputError(place, f"{name} cannot be set for a job, since the node does that. {way_out}")
        for name in [] if rule.job else rule.options.keys() - known:
            hint = "".join(f" Did you mean {near}?" for near in difflib.get_close_matches(name, [*known, *own], 1))
            raise InputError(place, f"{name} is not an option of serve, pet, tia or dose.{hint or ' Remove it.'}")
        wider = [r for r in rules if r.tracer in (None, rule.tracer) and r.protocol in (None, rule.protocol)]
        for job in filter(rule.options_of, JOBS):
            try:
                ours = _names(job) - JOBS[job].options.keys()
                JOBS[job].parse({name: value for name, value in _merged(wider, job).items() if name not in ours})
            except InputError as error:
                raise InputError(place, f"for {job}, {error}") from None
    return rules


def _rules_in(table: Mapping[str, Any], outer: Rule, path: Path) -> Iterator[Rule]:
    options = _plain_keys(table)
    for job in [] if outer.job else [name for name in JOBS if name in options]:
        yield from _rules_in(_table(options.pop(job), job, path), replace(outer, job=job), path)
    for key in (key for key in ("tracer", "protocol") if key in options and getattr(outer, key) is None):
        for name, inner in _table(options.pop(key), key, path).items():
            if not _words(name):
                raise InputError(path, f"the {key} {name!r} has no letter or digit. Name it as the scanner does.")
            narrowed = replace(outer, tracer=name) if key == "tracer" else replace(outer, protocol=name)
            yield from _rules_in(_table(inner, f"{key}.{name}", path), narrowed, path)
    for name in (name for name, value in options.items() if isinstance(value, dict)):
        raise InputError(path, f"the table {name} has no place there. Write tables like [pet] and [pet.tracer.FDG].")
    for each in JOBS.values():
        options = each.anchored(options, path.parent)
    yield replace(outer, options=options)


def shared_by_all(rules: Sequence[Rule]) -> list[str]:
    """The options that describe one patient, and that the file gives to every patient whom a rule fits."""

    def is_personal(name: str, value: Any) -> bool:
        is_file = any(Path(str(each)).is_absolute() for each in (value if isinstance(value, list) else [value]))
        return name in _OF_ONE_PATIENT and (is_file or name != "blood")

    return [
        f"{name} at {rule.name}" for rule in rules for name, value in rule.options.items() if is_personal(name, value)
    ]
