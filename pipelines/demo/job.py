"""`demo`: simulate both kinds of export, run the jobs on them as a user would, and compare with the truth."""

import shlex
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from tracermap.imaging.grid import Array
from tracermap.imaging.tables.write import Row, write_table
from tracermap.pipelines.demo import exports, phantoms
from tracermap.pipelines.demo.options import DemoOptions
from tracermap.pipelines.dose.options import DOSE
from tracermap.pipelines.options.declaration import flag
from tracermap.pipelines.options.job import Job, Request, require
from tracermap.pipelines.pet.options import PET
from tracermap.pipelines.results.base import Result
from tracermap.pipelines.results.publish import RECORD, Destination
from tracermap.pipelines.results.record import Record
from tracermap.pipelines.results.text import text_table
from tracermap.pipelines.tia.options import TIA


@dataclass(frozen=True)
class Demo:
    folder: Path
    commands: list[str]
    table: list[Row]
    warnings: list[str]

    def summary(self) -> str:
        reports = ", ".join(str(self.folder / job / "report.html") for job in ("pet", "tia", "dose"))
        return "\n\n".join(["\n".join(self.commands), text_table(self.table, list(self.table[0])), f"Open {reports}"])


def run(request: Request[DemoOptions]) -> Demo:
    folder = Path(require(request.options.out, "the output folder"))
    head, torso = phantoms.head(), phantoms.torso(shift_mm=8)
    with Destination(folder / "data", request.options.writing.overwrite) as destination:
        destination.publish(lambda data: _simulate(data, head, torso, Record.of(request)))
    brain, spect = folder / "data/pet", folder / "data/spect"
    organs, scans = spect / "regions.nii.gz", [spect / f"scan{number + 1}" for number in range(len(torso.seconds))]
    of_pet = {"blood": brain / "blood.tsv", "regions": brain / "regions.nii.gz", "reference": "cerebellum"}
    control = {name: value for name, value in request.control.items() if name != "config"}
    runs = [
        _run_job(PET, [brain / "dicom"], of_pet, folder, control),
        _run_job(TIA, scans, {"regions": organs}, folder, control),
        _run_job(DOSE, [folder / "tia"], {"regions": organs}, folder, control),
    ]
    pet, tia, _ = results = [result for _, result in runs]
    reference = head.truth[head.labels == head.names.index("cerebellum") + 1].mean()
    voxel_ml = np.linalg.det(torso.affine) / 1000
    table = [
        *_compared("DV", head, head.truth, pet.maps["dv"].get_fdata(), np.nanmean),
        *_compared("DVR", head, head.truth / reference, pet.maps["dvr"].get_fdata(), np.nanmean),
        *_compared("TIAc (h)", torso, torso.truth * voxel_ml, tia.maps["tiac"].get_fdata() * voxel_ml, np.nansum),
    ]
    warnings = dict.fromkeys(warning for result in results for warning in result.warnings)
    return Demo(folder, [command for command, _ in runs], table, list(warnings))


def _simulate(data: Path, head: phantoms.Phantom, torso: phantoms.Phantom, record: Record) -> None:
    exports.save_dicom(data / "pet/dicom", head, range(len(head.seconds)), "C-11", 500, corrected=True)
    exports.save_regions(data / "pet/regions.nii.gz", head)
    blood = phantoms.blood_table()
    write_table(data / "pet/blood.tsv", list(blood), zip(*blood.values(), strict=True))
    for scan in range(len(torso.seconds)):
        exports.save_dicom(
            data / f"spect/scan{scan + 1}", torso, [scan], "Lu-177", phantoms.INJECTED_MBQ, corrected=False
        )
    exports.save_regions(data / "spect/regions.nii.gz", torso)
    record.write(data / RECORD)


def _run_job(
    job: Job[Any], inputs: list[Path], given: Mapping[str, object], folder: Path, control: Mapping[str, Any]
) -> tuple[str, Result]:
    """The command that a user would type, and its result."""
    words = [*inputs, *(word for name, value in given.items() for word in (flag(name), value)), "-o", folder / job.name]
    placed = {"source" if "source" in job.options else "dataset": inputs}
    result = job.run(**placed, **given, **control, out=folder / job.name)
    return f"$ {shlex.join(['tracermap', job.name, *map(str, words)])}", result


def _compared(title: str, phantom: phantoms.Phantom, truth: Array, estimate: Array, over_region: Any) -> list[Row]:
    rows = []
    for label, name in enumerate(phantom.names, start=1):
        true, found = (float(over_region(each[phantom.labels == label])) for each in (truth, estimate))
        rows.append(
            {"map": title, "region": name, "truth": true, "estimate": found, "error": f"{found / true - 1:+.1%}"}
        )
    return rows
