"""`bids`: run each member of a cohort that is not finished yet, or gather their results."""

import zipfile
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from tracermap.imaging.errors import InputError
from tracermap.imaging.sidecar import read_json
from tracermap.imaging.tables.sheet import is_table
from tracermap.imaging.text import read_text
from tracermap.pipelines.cohort import bids, manifest
from tracermap.pipelines.cohort.dose import OF_DOSE, check_shared, with_dose
from tracermap.pipelines.cohort.group import Group, gather
from tracermap.pipelines.cohort.options import BIDS, BidsOptions
from tracermap.pipelines.cohort.runs import Run
from tracermap.pipelines.dose.options import METHODS
from tracermap.pipelines.engine.scheduler import Engine
from tracermap.pipelines.network.sending import send_output, sender_for
from tracermap.pipelines.options.declaration import flag
from tracermap.pipelines.options.job import Request, require
from tracermap.pipelines.pet.options import PET
from tracermap.pipelines.results.base import Result
from tracermap.pipelines.results.publish import recorded_outputs, whole_file
from tracermap.pipelines.results.record import Record, write_json
from tracermap.pipelines.running import deliver
from tracermap.pipelines.tia.options import TIA
from tracermap.version import __version__

_OF_THE_COHORT = {"dataset", "out", "level", "participant_label", "derivatives", "seg", "config", "scheduler"}
_OF_THE_COHORT |= {"compare", "lassen_regions"}
_DESCRIPTION, _IGNORED = "dataset_description.json", ".bidsignore"
_DRAFTS = ("# The model entity and its suffixes are those of BEP023, the draft for PET derivatives.", "*_model-*")
_THERAPY = ("# BIDS has no names for SPECT or dosimetry.", "/sub-*")


@dataclass(frozen=True)
class Outcome:
    name: str
    state: str
    """done, unchanged or failed."""
    messages: tuple[str, ...] = ()


@dataclass(frozen=True)
class Cohort:
    out: str
    outcomes: list[Outcome]

    @property
    def failed(self) -> list[str]:
        return [outcome.name for outcome in self.outcomes if outcome.state == "failed"]

    @property
    def warnings(self) -> list[str]:
        ordered = sorted(self.outcomes, key=lambda outcome: outcome.state == "failed")
        return [f"{o.name}{' failed' * (o.state == 'failed')}: {message}" for o in ordered for message in o.messages]

    def summary(self) -> str:
        states = [outcome.state for outcome in self.outcomes]
        counts = ", ".join(f"{states.count(state)} {state}" for state in ("done", "unchanged", "failed"))
        return "\n".join([*(f"{outcome.state:9}  {outcome.name}" for outcome in self.outcomes), counts])


def run(request: Request[BidsOptions]) -> Cohort | Group:
    options = request.options
    roots = [Path(require(options.dataset, "the BIDS data set or manifest")), *map(Path, options.derivatives)]
    out = Path(require(options.out, "the output folder")).absolute()
    shared = BIDS.anchored({name: value for name, value in request.given.items() if name not in _OF_THE_COHORT}, Path())
    runs = _chosen(_find_runs(roots, options.seg, shared), options.participant_label, roots[0])
    _check_place(out, roots)
    if options.level == "group":
        if options.products.sending.send:
            raise InputError("--send", "a group's table belongs to no patient's study. Leave it out.")
        method = None if str(options.method).lower() in METHODS else options.method
        group = gather(runs, out, method, options, Record.of(request))
        _ignore(out, ["/group.tsv", "/group.json", "/group.html", *["/group_*.tsv"] * bool(options.compare)])
        return group
    runs = [each.labelled() for each in runs]
    tasks = [partial(_attempt, with_dose(each, out) if each.job is TIA else each, out) for each in runs]
    with Engine(options.computing, quiet=options.writing.quiet) as engine:
        _describe(out)
        _ignore(out, _THERAPY if runs[0].job is TIA else _DRAFTS)
        # On one machine each run has all the cores and memory in turn. A cluster takes one run per thread.
        outcomes = list(engine.map(tasks, "Runs")) if engine.client else [task() for task in tasks]
    _ignore(out, ["/superseded"] * (out / "superseded").exists())
    outcomes = [
        replace(outcome, messages=tuple(member.without_paths(text, [out, *roots]) for text in outcome.messages))
        for member, outcome in zip(runs, outcomes, strict=True)
    ]
    return Cohort(str(options.out), outcomes)


def _find_runs(roots: list[Path], seg: str | None, shared: Mapping[str, Any]) -> list[Run]:
    job, other = (TIA, PET) if is_table(roots[0]) else (PET, TIA)
    if foreign := shared.keys() & (other.options.keys() - job.options.keys() | (OF_DOSE if job is PET else set())):
        raise InputError(
            flag(min(foreign)), f"it is not an option of {job.name}, which this cohort runs. Leave it out."
        )
    # A fault in what all runs share is reported once, before any of them starts.
    method = job.parse(check_shared(shared) if job is TIA else shared).options.method
    return (
        manifest.find_runs(roots[0], shared)
        if job is TIA
        else bids.find_runs(roots, seg, method.model.bids_name, shared)
    )


def _chosen(runs: list[Run], labels: tuple[str, ...], dataset: Path) -> list[Run]:
    wanted = {f"sub-{label.removeprefix('sub-')}" for label in labels}
    if unknown := wanted - {each.folder.parts[0] for each in runs}:
        raise InputError(dataset, f"it has no scans of {', '.join(sorted(unknown))}. Check --participant-label.")
    return [each for each in runs if not wanted or each.folder.parts[0] in wanted]


def _check_place(out: Path, inputs: list[Path]) -> None:
    makers = read_json(out / _DESCRIPTION).get("GeneratedBy") if (out / _DESCRIPTION).is_file() else "tracermap"
    if out.resolve() in [path.resolve() for path in inputs] or "tracermap" not in str(makers):
        raise InputError(out, "it holds another data set. Choose a folder of its own, such as derivatives/tracermap.")


def _describe(out: Path) -> None:
    """Runs of single participants may start at once, so the file comes by a rename."""
    if not (out / _DESCRIPTION).exists():
        description = {"Name": "tracermap", "BIDSVersion": "1.10.0", "DatasetType": "derivative"}
        with whole_file(out / _DESCRIPTION) as staged:
            write_json(staged, description | {"GeneratedBy": [{"Name": "tracermap", "Version": __version__}]})


def _ignore(out: Path, lines: Sequence[str]) -> None:
    """Add to what the BIDS validator passes over. The user's own lines stay."""
    present = read_text(out / _IGNORED).splitlines() if (out / _IGNORED).is_file() else []
    if missing := [line for line in lines if line not in present]:
        with whole_file(out / _IGNORED) as staged:
            staged.write_text("".join(f"{line}\n" for line in [*present, *missing]), "utf-8")


def _attempt(member: Run, out: Path) -> Outcome:
    try:
        first = Outcome(member.name, "failed", (member.problem,)) if member.problem else _update(member, out)
        if first.state == "failed" or member.then is None:
            return first
        second = _attempt(member.then, out)
        state = first.state if second.state == "unchanged" else second.state
        return Outcome(member.name, state, tuple(dict.fromkeys(first.messages + second.messages)))
    except (InputError, OSError) as error:
        return Outcome(member.name, "failed", (str(error),))
    except Exception as error:  # one odd scan must not cost a night's run. Its words could quote a header.
        return Outcome(
            member.name,
            "failed",
            (f"{type(error).__name__}. Run it alone with tracermap {member.job.name} to see why.",),
        )


def _update(member: Run, out: Path) -> Outcome:
    folder = out / member.folder
    request = member.job.parse({**member.options, "out": folder})
    fingerprint, path = member.fingerprint(request.repeatable), folder / member.naming.record
    earlier, writing = [folder / name for name in recorded_outputs(path)], request.options.writing
    if earlier and not writing.overwrite:
        with suppress(KeyError):
            if read_json(path)["results"]["fingerprint"] == fingerprint and all(file.is_file() for file in earlier):
                if (sender := sender_for(request.options.products.sending, folder)) is None:
                    return Outcome(member.name, "unchanged")
                if any(file.name == "summary.dcm" for file in earlier):  # its last transfer may have failed
                    send_output(sender, path)
                    return Outcome(member.name, "unchanged")

    def compute(options: Any, engine: Engine, record: Record) -> Result:
        result: Result = resolve_name(f"{member.job.module}:compute")(options, engine, record)
        record.note(fingerprint=fingerprint)
        if earlier and not writing.overwrite:
            _archive(earlier, out, member.name)
        return result

    replacing = replace(request, options=replace(request.options, writing=replace(writing, overwrite=True)))
    return Outcome(member.name, "done", tuple(deliver(replacing, compute, member.naming).warnings))


def _archive(files: list[Path], out: Path, name: str) -> None:
    """Without --overwrite nothing is lost: an outdated result is kept as a zip."""
    path = out / "superseded" / f"{name}_{files[-1].stat().st_mtime_ns}.zip"
    with whole_file(path) as staged, zipfile.ZipFile(staged, "w") as archive:
        for file in filter(Path.is_file, files):
            archive.write(file, file.relative_to(out))
