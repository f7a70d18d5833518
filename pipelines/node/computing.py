"""One injection's jobs, run as a user would run them, and their DICOM marked with its version."""

import os
import shutil
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from pydicom import dcmread

from tracermap.pipelines.network.summary import SUMMARY, add_summary
from tracermap.pipelines.node.folders import PRIVATE, sync
from tracermap.pipelines.node.plans import INPUT, RESULT, Compute
from tracermap.pipelines.node.rules import JOBS
from tracermap.pipelines.results.base import Result


def compute(task: Compute) -> int:
    """The result is left in the scratch folder, for the node to move. Returns its number of warnings."""
    plan, inputs, out = task.plan, Path(task.scratch, INPUT), Path(task.scratch, RESULT)
    for name in plan.files:  # more may arrive while the job runs
        _link(Path(task.received, name), inputs / name)
    scans, contours = [inputs / folder for folder in plan.used], [inputs / file for file in plan.contours]
    given: dict[str, dict[str, Any]] = {
        "pet": {"source": scans, "regions": next(iter(contours), None)},
        "tia": {"source": inputs},
        "dose": {"dataset": out / "tia", "like": scans[0]},
    }
    warnings = set()
    for job in plan.jobs:
        # The folder holds only what is to be used, so there is nothing left to go without.
        options = given[job] | {name: value for name, value in plan.options[job].items() if name != "without"}
        result = JOBS[job].run(**options, label=_label(task), dicom_out=True, quiet=True)
        result.record.warn(*plan.warnings)
        replace(result, delivery=replace(result.delivery, for_pacs=partial(_mark, task))).save(out / job)
        warnings |= set(result.warnings)
    for path in (out, *out.rglob("*")):
        sync(path)
    return len(warnings)


def _link(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    try:
        os.link(source, target)
    except OSError:  # the file system has no hard links
        shutil.copyfile(source, target)


def _label(task: Compute) -> str:
    return f"{task.label}, version {task.version}" + f", replaces version {task.version - 1}" * (task.version > 1)


def _mark(task: Compute, result: Result, dicom: Path) -> None:
    """A PACS keeps every version, so each series says which it is."""
    version = task.version
    mark = f"v{version}" + f" replaces v{version - 1}" * (version > 1)
    for file in sorted(dicom.iterdir()):
        dataset = dcmread(file)
        dataset.SeriesDescription = f"{mark}: {dataset.SeriesDescription}"[:64]
        dataset.SeriesNumber += 1000 * (version - 1) + 500 * (result.command == "dose")
        dataset.save_as(file)
    lines = [f"This is version {version}, from {task.plan.title}."]
    lines += [f"It replaces version {version - 1} and all before it, which should no longer be used."] * (version > 1)
    replaced = [Path(task.earlier, result.command, "dicom", SUMMARY)] if task.earlier else []
    add_summary(result, dicom, [("Version", lines)], [file for file in replaced if file.is_file()], f"{mark}: ")
    for file in dicom.iterdir():
        file.chmod(0o600)
    dicom.chmod(PRIVATE)
