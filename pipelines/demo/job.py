"""`demo`: simulate four studies, run the jobs on them as a user would, and compare with the truth."""

import shlex
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from tracermap.imaging.grid import Array
from tracermap.imaging.tables.write import Row, write_rows, write_table
from tracermap.pipelines.demo import body, exports, phantoms, ward
from tracermap.pipelines.demo.options import DemoOptions
from tracermap.pipelines.demo.phantoms import Phantom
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
    folders: list[Path]
    commands: list[str]
    table: list[Row]
    warnings: list[str]

    def summary(self) -> str:
        reports = ", ".join(str(folder / "report.html") for folder in self.folders)
        return "\n\n".join(["\n".join(self.commands), text_table(self.table, list(self.table[0])), f"Open {reports}"])


def run(request: Request[DemoOptions]) -> Demo:
    folder = Path(require(request.options.out, "the output folder"))
    head, trunk, torso = phantoms.head(), body.trunk(), phantoms.torso(shift_mm=8)
    with Destination(folder / "data", request.options.writing.overwrite) as destination:
        destination.publish(lambda data: _simulate(data, head, trunk, torso, Record.of(request)))
    control = {name: value for name, value in request.control.items() if name != "config"}
    runs = {out: _run_job(*job, folder / out, control) for out, job in _jobs(folder, len(torso.seconds)).items()}
    results = {out: result for out, (_, result) in runs.items()}

    def map_of(out: str, name: str) -> Array:
        return np.asarray(results[out].maps[name].get_fdata())

    reference = head.truth[head.labels == head.names.index("cerebellum") + 1].mean()
    voxel_ml = np.linalg.det(torso.affine) / 1000
    table = [
        *_compared("DV", head, head.truth, map_of("pet", "dv"), np.nanmean),
        *_compared("DVR", head, head.truth / reference, map_of("pet", "dvr"), np.nanmean),
        *_compared("Ki (1/min)", trunk, trunk.truth, map_of("body", "ki"), np.nanmean, without=body.VESSELS),
        *_compared("TIAc (h)", torso, torso.truth * voxel_ml, map_of("tia", "tiac") * voxel_ml, np.nansum),
        *(
            _row("TIAc (h)", row["region"], ward.true_tiac(row["region"]), row["tiac_h"])
            for row in results["ward"].table
        ),
    ]
    warnings = dict.fromkeys(warning for result in results.values() for warning in result.warnings)
    return Demo([folder / out for out in runs], [command for command, _ in runs.values()], table, list(warnings))


def _jobs(folder: Path, scans: int) -> dict[str, tuple[Job[Any], list[Path], dict[str, object]]]:
    """Each output folder's job, inputs and options."""
    brain, trunk, spect = (folder / "data" / name for name in ("pet", "body", "spect"))
    on_the_mr = {"anat": brain / "mr.nii.gz", "regions": brain / "mr-regions.nii.gz", "reference": "cerebellum"}
    from_the_aorta = {"blood": "auto", "plasma_ratio": body.PLASMA_RATIO, "regions": trunk / "regions.nii.gz"}
    for_release: dict[str, object] = {"nuclide": "I-131", "agent": "nai", "release_limit": "20uSv/h"}
    return {
        "pet": (PET, [brain / "dicom"], {"blood": brain / "blood.tsv", **on_the_mr}),
        "body": (PET, [trunk / "pet.nii"], from_the_aorta),
        "tia": (TIA, [spect / f"scan{number + 1}" for number in range(scans)], {"regions": spect / "regions.nii.gz"}),
        "dose": (DOSE, [folder / "tia"], {}),
        "ward": (TIA, [folder / "data/ward.tsv"], for_release),
    }


def _simulate(data: Path, head: Phantom, trunk: Phantom, torso: Phantom, record: Record) -> None:
    exports.save_dicom(data / "pet/dicom", head, range(len(head.seconds)), "C-11", 500, corrected=True)
    exports.save_regions(data / "pet/regions.nii.gz", head)
    exports.save_volume(data / "pet/mr.nii.gz", mr := phantoms.head_mr())
    exports.save_regions(data / "pet/mr-regions.nii.gz", mr)
    blood = phantoms.blood_table()
    write_table(data / "pet/blood.tsv", list(blood), zip(*blood.values(), strict=True))
    exports.save_with_sidecar(data / "body/pet.nii", trunk, "FDG", "F18", body.INJECTED_MBQ)
    exports.save_regions(data / "body/regions.nii.gz", trunk)
    for scan in range(len(torso.seconds)):
        exports.save_dicom(
            data / f"spect/scan{scan + 1}", torso, [scan], "Lu-177", phantoms.INJECTED_MBQ, corrected=False
        )
    exports.save_regions(data / "spect/regions.nii.gz", torso)
    write_rows(data / "ward.tsv", ward.readings())
    record.write(data / RECORD)


def _run_job(
    job: Job[Any], inputs: list[Path], given: Mapping[str, object], out: Path, control: Mapping[str, Any]
) -> tuple[str, Result]:
    """The command that a user would type, and its result."""
    words = [*inputs, *(word for name, value in given.items() for word in (flag(name), value)), "-o", out]
    placed = {"source" if "source" in job.options else "dataset": inputs}
    result = job.run(**placed, **given, **control, out=out)
    return f"$ {shlex.join(['tracermap', job.name, *map(str, words)])}", result


def _compared(
    title: str, phantom: Phantom, truth: Array, estimate: Array, over_region: Any, without: Collection[str] = ()
) -> list[Row]:
    return [
        _row(title, name, *(float(over_region(each[phantom.labels == label])) for each in (truth, estimate)))
        for label, name in enumerate(phantom.names, start=1)
        if name not in without
    ]


def _row(title: str, region: str, true: float, found: float) -> Row:
    return {"quantity": title, "region": region, "truth": true, "estimate": found, "error": f"{found / true - 1:+.1%}"}
