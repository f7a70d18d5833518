"""`bids`: run each member of a cohort that is not finished yet, or gather their results."""

import zipfile
from contextlib import suppress
from dataclasses import dataclass, fields, replace
from functools import partial
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from tracermap import __version__
from tracermap.imaging.errors import InputError
from tracermap.imaging.sidecar import read_json
from tracermap.imaging.tables.sheet import is_table
from tracermap.pipelines.cohort import bids, manifest
from tracermap.pipelines.cohort.runs import Run
from tracermap.pipelines.engine import Engine
from tracermap.pipelines.options import JOBS, BidsOptions
from tracermap.pipelines.publish import recorded_outputs, whole_file
from tracermap.pipelines.record import write_json
from tracermap.pipelines.result import Result, deliver
from tracermap.pipelines.settings import anchored, flag, make_options, repeatable_options, require

_OF_THE_COHORT = {"dataset", "out", "level", "participant_label", "derivatives", "seg", "config", "scheduler"}
_DESCRIPTION = "dataset_description.json"


@dataclass(frozen=True)
class Outcome:
    name: str
    state: str
    """done, unchanged or failed."""
    messages: tuple[str, ...] = ()


@dataclass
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
        return "\n".join(
            [*(f"{outcome.state:9}  {outcome.name}" for outcome in self.outcomes), f"{counts}; see {self.out}"]
        )


def run(options: BidsOptions) -> Any:
    dataset = Path(require(options, "dataset", "the BIDS data set or manifest"))
    out = Path(require(options, "out", "the output folder")).absolute()
    runs = _chosen(options, dataset)
    _check_place(out, [dataset, *map(Path, options.derivatives or [])])
    if options.level == "group":
        from tracermap.pipelines.cohort.group import gather

        return gather(runs, out, options)
    tasks = [partial(_attempt, each, out) for each in runs]
    with Engine(options) as engine:
        _describe(out)
        # On one machine each run has all the cores and memory in turn. A cluster takes one run per thread.
        outcomes = list(engine.map(tasks, "Runs")) if engine.client else [task() for task in tasks]
    return Cohort(options.out, outcomes)


def _chosen(options: Any, dataset: Path) -> list[Run]:
    job = "tia" if is_table(dataset) else "pet"
    shared = {name: anchored(name, getattr(options, name), Path()) for name in options.given - _OF_THE_COHORT}
    for name in sorted(shared.keys() - {field.name for field in fields(JOBS[job][0])}):
        raise InputError(flag(name), f"it is not an option of {job}, which this cohort runs. Leave it out.")
    make_options(job, shared)
    runs = manifest.find_runs(dataset, shared) if job == "tia" else bids.find_runs(options, shared)
    wanted = {f"sub-{label.removeprefix('sub-')}" for label in options.participant_label or []}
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


def _attempt(member: Run, out: Path) -> Outcome:
    try:
        return Outcome(member.name, "failed", (member.problem,)) if member.problem else _update(member, out)
    except (InputError, OSError) as error:
        return Outcome(member.name, "failed", (str(error),))
    except Exception as error:  # one odd scan must not cost a night's run
        return Outcome(member.name, "failed", (f"{error!r}. Run it alone with tracermap {member.job} to see why.",))


def _update(member: Run, out: Path) -> Outcome:
    folder = out / member.folder
    options = make_options(member.job, member.options | {"out": folder})
    fingerprint, record = member.fingerprint(repeatable_options(options)), folder / member.naming.record
    earlier = [folder / name for name in recorded_outputs(record)]
    if earlier and not options.overwrite:
        with suppress(KeyError):
            if read_json(record)["results"]["fingerprint"] == fingerprint and all(path.is_file() for path in earlier):
                return Outcome(member.name, "unchanged")

    def compute(options: Any, engine: Engine) -> Result:
        result: Result = resolve_name(f"tracermap.pipelines.{member.job}.job:compute")(options, engine)
        result.record.results["fingerprint"] = fingerprint
        if earlier and keep_earlier:
            _archive(earlier, out, member.name)
        return result

    keep_earlier, replacing = not options.overwrite, replace(options, overwrite=True)
    replacing.given = options.given
    return Outcome(member.name, "done", tuple(deliver(replacing, compute, member.naming).warnings))


def _archive(files: list[Path], out: Path, name: str) -> None:
    """Without --overwrite nothing is lost: an outdated result is kept as a zip."""
    path = out / "superseded" / f"{name}_{files[-1].stat().st_mtime_ns}.zip"
    with whole_file(path) as staged, zipfile.ZipFile(staged, "w") as archive:
        for file in filter(Path.is_file, files):
            archive.write(file, file.relative_to(out))
