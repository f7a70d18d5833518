"""From all that has come for a patient to the jobs that fit. It reads their files, so it has its own process."""

import hashlib
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path

import msgspec

from tracermap.imaging.archive import list_files
from tracermap.imaging.dicom.attributes import interpreting, number
from tracermap.imaging.dicom.catalogue import Entry, catalogue
from tracermap.imaging.errors import InputError
from tracermap.pipelines.node.plans import Findings, LookThrough, Plan
from tracermap.pipelines.node.reasons import Reasons
from tracermap.pipelines.node.rules import RECONSTRUCTION, Facts, has_words, options_for
from tracermap.pipelines.selection.companions import Companions, companions_of
from tracermap.pipelines.selection.injections import (
    POORER,
    Injection,
    Scan,
    acquisitions,
    beds_among,
    is_emission,
    poorer_among,
    stated,
    survey,
)

_OF_PET = {"C-11", "N-13", "O-15", "F-18", "Sc-44", "Cu-64", "Ga-68", "Ge-68", "Rb-82", "Y-86", "Zr-89", "I-124", None}
"""Stored as PET with any other nuclide, a scan is a quantitative SPECT or a Y-90 PET."""
_LEAST_PASSES = 4
"""So many static series of one injection are the passes of a dynamic study."""
_NO_SCAN = "It holds no reconstructed PET or SPECT, and nothing that a scan so far uses."


def look_through(task: LookThrough) -> Findings:
    return _Planner(task).findings()


class _Planner:
    def __init__(self, task: LookThrough) -> None:
        self.task, self.root = task, Path(task.received)
        self.reasons = Reasons(self.root)
        self.entries: list[Entry] = []
        self.unused: dict[str, str] = {}
        self.damaged: dict[str, InputError] = {}
        """By study, for a series of which not even the kind is known."""
        emission = []
        for folder in sorted(self.root.glob("study-*/series-*")):
            try:
                for entry in catalogue(list_files(folder)):
                    emission += [entry] if is_emission(entry) else []
                    self.entries.append(entry)
            except InputError as error:
                self.damaged[folder.parent.name] = error
        self.survey = survey(emission)
        self.scans = [scan for injection in self.survey.injections for scan in injection.scans]

    def findings(self) -> Findings:
        plans = [plan for injection in self.survey.injections if (plan := self._plan(injection))]
        faults = self.damaged | {self._study(entry): error for entry, error in self.survey.unreadable}
        self.unused |= {study: self.reasons.of(error) for study, error in faults.items()}
        studies = {folder.parent.name for folder in self.root.glob("study-*/series-*")}
        used = {study for plan in plans for study in plan.studies}
        contents = {study: _contents([e for e in self.entries if self._study(e) == study]) for study in studies}
        return Findings(plans, contents, {study: self.unused.get(study, _NO_SCAN) for study in studies - used})

    def _folder(self, entry: Entry) -> str:
        return entry.listing.source.relative_to(self.root).as_posix()

    def _study(self, entry: Entry) -> str:
        return entry.listing.source.parent.name

    def _plan(self, injection: Injection) -> Plan | None:
        scans, nuclide = injection.scans, injection.nuclide
        best = [scan for scan in scans if scan.series.is_quantitative] or scans
        is_therapy = nuclide not in _OF_PET or all(scan.entry.modality == "NM" for scan in best)
        is_dynamic = any(scan.frames > 1 or scan.entry.is_dynamic for scan in scans)
        entries = [scan.entry for scan in scans]
        plan = Plan(
            ["tia", "dose"] if is_therapy else ["pet"],
            nuclide or "unknown nuclide",
            sorted(map(self._folder, entries)),
            sorted(set(map(self._study, entries))),
        )
        try:
            if not (is_therapy or is_dynamic or len(acquisitions(scans)) >= _LEAST_PASSES):
                self.unused |= dict.fromkeys(plan.studies, "It is a static PET, which no job takes.")
                return None
            options = {job: options_for(self.task.rules, job, _facts(scans)) for job in plan.jobs}
            wanted = options[plan.jobs[0]].pop(RECONSTRUCTION, None)
            if not injection.is_quantitative and not options[plan.jobs[0]].keys() & {"calibration", "units"}:
                scans[0].series.to_becquerel()  # its refusal says why
            self._require_no_doubt(injection, wanted, is_therapy=is_therapy)
            chosen = self._choose(injection, wanted, plan.warnings, is_therapy=is_therapy)
            return self._completed(msgspec.structs.replace(plan, options=options), chosen)
        except InputError as error:
            return msgspec.structs.replace(plan, refusal=self.reasons.of(error))

    def _require_no_doubt(self, injection: Injection, wanted: str | None, *, is_therapy: bool) -> None:
        """A result from a part of the scans would look as good as one from all."""
        for other in self.survey.injections:
            is_rival = other is not injection and other.is_quantitative and other.clock and injection.clock
            if is_therapy and is_rival and injection.may_be(other):
                raise InputError(
                    self.root,
                    "scans that seem to be of one injection state different times or activities for it. Correct the "
                    "headers, and send them again.",
                )
        for entry, error in self.survey.unreadable:
            if entry.is_attenuation_corrected and _is_wanted(entry, wanted) and injection.may_hold(entry):
                raise error
        for study in self.damaged.keys() & {self._study(scan.entry) for scan in injection.scans}:
            raise self.damaged[study]

    def _choose(self, injection: Injection, wanted: str | None, warnings: list[str], *, is_therapy: bool) -> list[Scan]:
        groups = acquisitions([scan for scan in injection.scans if _is_wanted(scan.entry, wanted)])
        if not groups:
            raise InputError(self.root, f"no series has the words of {RECONSTRUCTION} in --config in its description.")
        if wanted and is_therapy and len(groups) < len(acquisitions(injection.scans)):
            warnings.append(f"A scan was left out, since none of its series fits {RECONSTRUCTION} in --config.")
        if poorer := poorer_among(groups):
            groups = [group for group in groups if group not in poorer]
            warnings.append(f"A scan {POORER}")
        if not is_therapy and (dynamic := next((g[0] for g in groups if g[0].frames > 1), None)):
            groups = [g for g in groups if g[0].frames > 1 or g[0].series.grid.matches(dynamic.series.grid)]
        for group in (group for group in groups if len(group) > 1):
            raise InputError(
                self.root,
                f"{' and '.join(self._folder(scan.entry) for scan in group)} are equally good reconstructions of one "
                f"scan. Choose with {RECONSTRUCTION} in --config, or delete one's folder, and restart the node.",
            )
        scans = sorted((group[0] for group in groups), key=lambda scan: str(scan.start))
        if beds := beds_among(scans):
            folders = " and ".join(self._folder(scan.entry) for scan in beds)
            raise InputError(self.root, f"{folders} are beds of one scan. Send them joined, and delete these.")
        for scan in [] if self.task.accept_cropped else scans:
            _require_whole(scan)
        return scans

    def _completed(self, plan: Plan, scans: list[Scan]) -> Plan:
        options = plan.options[plan.jobs[0]]
        without, is_therapy = str(options.get("without", "")).lower(), "tia" in plan.jobs
        found = companions_of(scans, self.scans, self.entries)
        cts = [each.ct.entry for each in found if each.ct and is_therapy and "ct" not in re.findall(r"\w+", without)]
        damaged = [each.damaged_ct for each in found if each.damaged_ct and is_therapy]
        has_own = options.keys() & ({"regions", "mask"} if is_therapy else {"regions"}) or "contours" in without
        # pet takes one file of regions, so there all files are rivals.
        drawn = [] if has_own else found if is_therapy else [Companions(None, [c for f in found for c in f.contours])]
        contours = [file for each in drawn for file in self._latest(each, all_are_rivals=not is_therapy)]
        files = sorted(
            {header.path for entry in (*(s.entry for s in scans), *cts) for header in entry.headers} | {*contours}
        )
        names = [file.relative_to(self.root).as_posix() for file in files]
        count = sum(scan.frames for scan in scans)
        parts = [
            _counted(count, "scan" if is_therapy else "frame"),
            cts and _counted(len(cts), "CT"),
            contours and "contours",
        ]
        stamps = [(name, file.stat().st_mtime_ns) for name, file in zip(names, files, strict=True)]
        return msgspec.structs.replace(
            plan,
            title=", ".join(map(str, filter(None, [plan.title, *parts]))),
            studies=sorted({*plan.studies, *(name.partition("/")[0] for name in names)}),
            used=[self._folder(scan.entry) for scan in scans],
            contours=[file.relative_to(self.root).as_posix() for file in contours],
            files=names,
            warnings=[*plan.warnings, *(f"A scan's CT was not used. {self.reasons.of(error)}" for error in damaged)],
            fingerprint=hashlib.sha256(repr(stamps).encode()).hexdigest(),
        )

    def _latest(self, found: Companions, *, all_are_rivals: bool) -> list[Path]:
        """Contours that came after their rivals had settled are a correction. Rivals that came together are a doubt."""
        arrived = {each: each.header.path.stat().st_mtime for each in found.contours}
        rivals = [(a, b) for a in arrived for b in arrived if a is not b and (all_are_rivals or a.names & b.names)]
        outdated = {a for a, b in rivals if arrived[b] - arrived[a] > self.task.settle_s}
        if any(not {a, b} & outdated for a, b in rivals):
            raise InputError(
                self.root,
                "two files of contours for the same scan came together, and only one can be used. Save the right one "
                "anew, and send it by itself.",
            )
        return [each.header.path for each in arrived if each not in outdated]


def _facts(scans: Sequence[Scan]) -> Facts:
    tracers = dict.fromkeys(scan.series.tracer for scan in scans)
    protocols = dict.fromkeys(
        stated(s.entry, keyword) for s in scans for keyword in ("ProtocolName", "SeriesDescription")
    )
    return Facts(Injection(list(scans)).nuclide, " ; ".join(tracers), " ; ".join(protocols))


def _is_wanted(entry: Entry, wanted: str | None) -> bool:
    return wanted is None or has_words(stated(entry, "SeriesDescription"), str(wanted))


def _require_whole(scan: Scan) -> None:
    """A transfer that broke off leaves a series that reads as a shorter one."""
    counts = {"slices": ("NumberOfSlices", scan.series.grid.shape[0])}
    counts |= {"frames": ("NumberOfTimeSlices", scan.frames)} if scan.entry.is_dynamic else {}
    for what, (keyword, found) in counts.items():
        with interpreting(scan.entry.headers[0].label):
            expected = int(number(scan.entry.dataset, keyword))
        if expected > found:
            problem = f"it has {found} of the {expected} {what} that its header states"
            raise InputError(scan.series.source, f"{problem}. Send the rest, or see --accept-cropped.")


def _counted(count: int, what: str) -> str:
    return f"{count} {what}{'s' * (count != 1)}"


def _contents(entries: Iterable[Entry]) -> str:
    """A modality is a received value, so only the standard's usual ones are shown."""
    usual = ("PT", "NM", "CT", "MR", "RTSTRUCT", "SEG", "RTDOSE", "SR")
    objects = Counter[str]()
    for entry in entries:
        objects[entry.modality if entry.modality in usual else "other"] += len(entry.headers)
    return ", ".join(f"{count} {modality}" for modality, count in sorted(objects.items()))
