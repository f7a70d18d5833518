"""A patient's folder or zip as the only input: the scans of one injection, with their CTs and contours."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from tracermap.imaging.dicom.catalogue import Entry
from tracermap.imaging.errors import InputError
from tracermap.imaging.load import find
from tracermap.imaging.series import Series
from tracermap.pipelines.ct import coverage
from tracermap.pipelines.engine.scheduler import Engine
from tracermap.pipelines.results.record import Record
from tracermap.pipelines.results.tia import TiaResult
from tracermap.pipelines.selection.companions import Companions, companions_of
from tracermap.pipelines.selection.injections import (
    POORER,
    Injection,
    Scan,
    Survey,
    acquisitions,
    beds_among,
    is_emission,
    poorer_among,
    stated_half_life,
    survey,
)
from tracermap.pipelines.sources import overrides_of
from tracermap.pipelines.tia.image import from_scans
from tracermap.pipelines.tia.options import TiaOptions

_LONGEST_DIAGNOSTIC_S = 7 * 3600
"""A half-life. F-18, Ga-68 and Tc-99m lie below it, and every nuclide of therapy above."""
_LEAST_COVERAGE = 0.3
"""Of a scan by its CT, for the pose to come from the CTs."""
_MOST_LISTED = 20


@dataclass(frozen=True)
class _Export:
    source: str
    entries: list[Entry]
    named: frozenset[str]
    """The words of --series."""

    def is_named(self, entry: Entry) -> bool:
        return bool(self.named & {entry.number, entry.uid, entry.key})

    def handle(self, entry: Entry) -> str:
        """What --series takes for it. Each day's series may have the same numbers."""
        is_unique = entry.number and sum(each.number == entry.number for each in self.entries) == 1
        return entry.number if is_unique else entry.key

    def title(self, entry: Entry) -> str:
        return entry.title if self.handle(entry) == entry.number else f"{entry.title} as {entry.key}"


def from_sources(options: TiaOptions, engine: Engine, record: Record) -> TiaResult:
    """Several sources are the user's own choice, and are taken as they are."""
    source, words = options.source[0], (options.reading.series or "").split(",")
    is_export = len(options.source) == 1 and isinstance(source, str)
    export = _Export(source, find(Path(source))[0] if is_export else [], frozenset(map(str.strip, words)) - {""})
    emission = [entry for entry in export.entries if is_emission(entry)]
    named = [entry for entry in emission if export.is_named(entry)]
    if len(export.entries) < 2 or not (named if export.named else emission):
        for name in filter(vars(options.choosing).get, ("injection", "without")):
            record.ignore(name, "The input is not one folder with several series")
        return from_scans(options, engine, record)
    if unknown := export.named - {word for e in export.entries for word in (e.number, e.uid, e.key)}:
        raise InputError(source, f"it has no series {min(unknown)}. See tracermap inspect, and check --series.")

    found = survey(emission, lambda scan: _as_given(scan, options))
    candidates = survey(named, lambda scan: _as_given(scan, options)) if named else found
    injection = _one_injection(export, candidates, options)
    scans = _one_of_each(export, injection, candidates, options, record)
    # A named scan was read twice, and is known among the others by its UID.
    others = [s for each in found.injections for s in each.scans if all(s.entry is not own.entry for own in scans)]
    companions = companions_of(scans, [*scans, *others], export.entries, export.is_named)
    companions = [_wanted(export, each, options, record) for each in companions]
    account = _account(export, injection, scans, companions)
    record.note(chosen=account)
    record.step(" ".join(account))
    # From these, dose finds the first scan again.
    record.note(scan_series=",".join(scan.entry.key for scan in scans))

    opened = [_labelled(export, scan) for scan in scans]
    first = min(range(len(scans)), key=lambda index: str(scans[index].start))
    cts = [_labelled(export, each.ct) if each.ct else None for each in companions]
    filled_in = _filled_in(options, scans, companions, cts)
    result = from_scans(filled_in, engine, record, opened, [ct for ct in cts[first : first + 1] if ct])
    if filled_in.contours.regions_on != options.contours.regions_on:
        record.settings["regions_drawn_on"]["origin"] = "read"
    if scratch := export.entries[0].listing.scratch:  # the zip stands for the files that came out of it
        record.inputs = [(role, files) for role, files in record.inputs if scratch.path not in files[0].parents]
    return result


def _as_given(scan: Scan, options: TiaOptions) -> Series:
    try:
        series = overrides_of(options.reading).applied_to(scan.series)
    except InputError:  # it is raised again if this scan is chosen
        return scan.series
    return replace(series, timeline=replace(series.timeline, zero=None)) if options.times else series


def _is_calibrated(options: TiaOptions) -> bool:
    return bool(options.reading.calibration or options.reading.units)


def _one_injection(export: _Export, found: Survey, options: TiaOptions) -> Injection:
    injections, number = found.injections, options.choosing.injection
    if not injections:
        raise found.unreadable[0][1]
    if number is not None and number <= len(injections):
        return injections[number - 1]
    likely = [each for each in injections if each.is_quantitative or _is_calibrated(options)] or injections
    patients = [each.scans[0].entry.patient for each in injections]
    is_one_patient = not any(patient.differs_from(other) for patient in patients for other in patients)
    if not options.predict:
        # The therapy stays in the running even if it is in counts, or a diagnostic PET would be taken in its place.
        therapy = [each for each in injections if (each.half_life or 1e9) > _LONGEST_DIAGNOSTIC_S]
        for entry, error in [] if therapy or number else found.unreadable:
            if stated_half_life(entry) > _LONGEST_DIAGNOSTIC_S:
                raise error
        likely = [each for each in likely if each in therapy] or therapy or likely
    if number is None and len(likely) == 1 and is_one_patient:
        return likely[0]
    listed = "; ".join(
        f"{n}: {_described(export, each)}{'' if is_one_patient else _whose(injections, each)}"
        for n, each in enumerate(injections[:_MOST_LISTED], start=1)
    )
    hint = ""
    if any(a.may_be(b) for a in injections for b in injections if a is not b):
        hint = " If the headers are wrong and it is one injection, give --injected-at and --activity."
    count = f"{'only ' * (number is not None)}{len(injections)} injection{'s' * (len(injections) > 1)}"
    raise InputError(
        export.source,
        f"it holds scans of {count}{'' if is_one_patient else ', and of more than one patient'}. {listed}. "
        f"Choose one with --injection, as in --injection {len(injections)}, or name its scans with --series.{hint}",
    )


def _described(export: _Export, injection: Injection) -> str:
    when = f" at {injection.clock:%Y-%m-%d %H:%M}" if injection.clock else ""
    series = ",".join(export.handle(scan.entry) for scan in injection.scans)
    return f"{_amount(injection)}{when}, series {series}{'' if injection.is_quantitative else ', not quantitative'}"


def _amount(injection: Injection) -> str:
    activity = f"{injection.activity / 1e6:.0f} MBq of " if injection.activity else ""
    return f"{activity}{injection.nuclide or 'an unknown nuclide'}"


def _whose(injections: Sequence[Injection], own: Injection) -> str:
    """Patients are numbered, not named."""
    firsts: list[Entry] = []
    for entry in (each.scans[0].entry for each in injections):
        firsts += [entry] if all(entry.patient.differs_from(other.patient) for other in firsts) else []
    number = next(n for n, e in enumerate(firsts, start=1) if not e.patient.differs_from(own.scans[0].entry.patient))
    return f", of patient {number}"


def _one_of_each(
    export: _Export, injection: Injection, found: Survey, options: TiaOptions, record: Record
) -> list[Scan]:
    """One reconstruction of each acquisition."""
    is_told = export.named and options.times
    groups = [[scan] for scan in injection.scans] if is_told else acquisitions(injection.scans)
    for group in [] if export.named else poorer_among(groups):
        groups.remove(group)
        record.warn(f"Series {export.handle(group[0].entry)} {POORER}")
    example = f"as in --series {','.join(export.handle(group[0].entry) for group in groups)}"
    for entry, error in found.unreadable:
        if entry.is_attenuation_corrected and injection.may_hold(entry):
            way_out = f"To go on without series {export.title(entry)}, name the others, {example}."
            raise InputError(error.source, f"{error.problem} {way_out}")
    if doubts := [" or ".join(export.title(scan.entry) for scan in group) for group in groups if len(group) > 1]:
        raise InputError(
            export.source,
            f"it holds several series that fit the same scan: {'; '.join(doubts)}. "
            f"Choose with --series, naming one for each scan, {example}.",
        )
    scans = [group[0] for group in groups]
    if not export.named and (beds := beds_among(scans)):
        raise InputError(
            export.source,
            f"series {export.title(beds[0].entry)} and {export.title(beds[1].entry)} are beds of one scan. "
            "Export them joined, or name one bed of each scan with --series.",
        )
    return scans


def _wanted(export: _Export, found: Companions, options: TiaOptions, record: Record) -> Companions:
    """What the user gives takes the place of what the folder holds."""
    without, contours = options.choosing.without, options.contours
    if options.registration.ct or "ct" in without:
        found = replace(found, ct=None, damaged_ct=None)
    if contours.regions or contours.mask is not None or "contours" in without:
        found = replace(found, contours=[])
    if found.damaged_ct:
        record.warn(f"A scan's CT was not used. {found.damaged_ct}")
    if rivals := found.rivals:
        files = " and ".join(f"{each.header.label}, series {export.handle(each.entry)}," for each in rivals)
        raise InputError(
            export.source,
            f"{files} outline the same region on the same scan. Give the right files with --regions, name the "
            "right one with the scans in --series, or leave all out with --without contours.",
        )
    return found


def _labelled(export: _Export, scan: Scan) -> Series:
    """So that a refusal says which of the folder's series it is about."""
    return scan.series.with_facts(
        replace(scan.series.facts, source=f"{export.source}, series {export.handle(scan.entry)}")
    )


def _filled_in(
    options: TiaOptions, scans: list[Scan], companions: list[Companions], cts: list[Series | None]
) -> TiaOptions:
    """The options as if the user had named everything."""
    registration, contours = options.registration, options.contours
    is_covered = all(
        ct and coverage(ct.grid, scan.series.grid) >= _LEAST_COVERAGE for ct, scan in zip(cts, scans, strict=True)
    )
    # One CT for two scans would say that the patient had not moved, and so would one for all frames of a series.
    if is_covered and len({each.ct.entry.uid for each in companions if each.ct}) == sum(s.frames for s in scans):
        registration = replace(registration, ct=tuple(cts))
    drawn = [
        (str(file.header.path), 1 + sum(scan.frames for scan in scans[:index]))
        for index, each in enumerate(companions)
        for file in each.contours
    ]
    if drawn:
        files, places = zip(*drawn, strict=True)
        contours = replace(contours, regions=files, regions_on=contours.regions_on or places)
    return replace(options, registration=registration, contours=contours)


def _account(export: _Export, injection: Injection, scans: list[Scan], companions: list[Companions]) -> list[str]:
    """What was chosen. It goes into the result, so it has no date, UID or typed description."""
    used = [scan.entry for scan in scans]
    lines = [f"Chose {len(scans)} of {len(export.entries)} series as the scans of {_amount(injection)}."]
    for scan, own in sorted(zip(scans, companions, strict=True), key=lambda pair: str(pair[0].start)):
        entries = [*([own.ct.entry] if own.ct else []), *(each.entry for each in own.contours)]
        parts = [f"{'CT' if e.modality == 'CT' else 'contours'} from series {export.handle(e)}" for e in entries]
        lines.append(f"Series {export.handle(scan.entry)}: {', '.join(parts) or 'no CT or contours were taken'}.")
        used += entries
    left = [f"{export.handle(e)} ({e.modality})" for e in export.entries if all(e is not each for each in used)]
    if left:
        lines.append(f"Left out: series {', '.join(left[:_MOST_LISTED])}{', …' * (len(left) > _MOST_LISTED)}.")
    return lines
