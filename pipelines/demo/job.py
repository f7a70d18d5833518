"""`demo`: simulate both kinds of export, run the jobs on them as a user would, and compare with the truth."""

import shlex
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from tracermap.imaging.grid import Array
from tracermap.imaging.tables.write import Row, write_table
from tracermap.pipelines.api import run_job
from tracermap.pipelines.demo import exports, phantoms
from tracermap.pipelines.options import DemoOptions
from tracermap.pipelines.publish import RECORD, Destination, files_under
from tracermap.pipelines.record import Record, write_json
from tracermap.pipelines.result import Result, text_table
from tracermap.pipelines.settings import flag, require


@dataclass
class Demo:
    options: DemoOptions
    commands: list[str] = field(default_factory=list)
    table: list[Row] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    def summary(self) -> str:
        reports = ", ".join(str(Path(self.options.out, job, "report.html")) for job in ("pet", "tia", "dose"))
        return "\n\n".join(["\n".join(self.commands), text_table(self.table, list(self.table[0])), f"Open {reports}"])

    def run(self, folder: Path, job: str, sources: list[str], **given: str) -> Result:
        """Paths count from the demo's folder."""

        def placed(value: str) -> str:
            return str(folder / value) if (folder / value).exists() else value

        inputs, named = [placed(source) for source in sources], {name: placed(value) for name, value in given.items()}
        words = [
            *inputs,
            *(word for name, value in named.items() for word in (flag(name), value)),
            "-o",
            str(folder / job),
        ]
        self.commands.append(f"$ {shlex.join(['tracermap', job, *words])}")
        running: dict[str, Any] = {
            name: getattr(self.options, name) for name in ("workers", "memory", "scheduler", "quiet", "overwrite")
        }
        running |= {"dataset": inputs[0]} if job == "dose" else {"source": inputs}
        result: Result = run_job(job, named | running | {"out": folder / job})
        self.warnings += [warning for warning in result.warnings if warning not in self.warnings]
        return result

    def compare(
        self, title: str, phantom: phantoms.Phantom, truth: Array, estimate: Array, scale: str = "mean"
    ) -> None:
        for label, name in enumerate(phantom.names, start=1):
            true, found = (
                float(getattr(np, f"nan{scale}")(each[phantom.labels == label])) for each in (truth, estimate)
            )
            self.table.append(
                {"map": title, "region": name, "truth": true, "estimate": found, "error": f"{found / true - 1:+.1%}"}
            )


def run(options: DemoOptions) -> Demo:
    demo, folder = Demo(options), Path(require(options, "out", "the output folder"))
    head, torso = phantoms.head(), phantoms.torso(shift_mm=8)
    scans = [f"data/spect/scan{number + 1}" for number in range(len(torso.seconds))]

    def simulate(data: Path) -> None:
        exports.save_dicom(data / "pet/dicom", head, range(len(head.seconds)), "C-11", 500, corrected=True)
        exports.save_regions(data / "pet/regions.nii.gz", head)
        blood = phantoms.blood_table()
        write_table(data / "pet/blood.tsv", list(blood), zip(*blood.values(), strict=True))
        for number, scan in enumerate(scans):
            exports.save_dicom(
                data / scan.removeprefix("data/"), torso, [number], "Lu-177", phantoms.INJECTED_MBQ, corrected=False
            )
        exports.save_regions(data / "spect/regions.nii.gz", torso)
        write_json(data / RECORD, Record.of("demo", options).content([], files_under(data)))

    with Destination(folder / "data", options.overwrite) as destination:
        destination.publish(simulate)
    pet = demo.run(
        folder,
        "pet",
        ["data/pet/dicom"],
        blood="data/pet/blood.tsv",
        regions="data/pet/regions.nii.gz",
        reference="cerebellum",
    )
    demo.compare("DV", head, head.truth, pet.maps["dv"].get_fdata())
    demo.compare(
        "DVR",
        head,
        head.truth / head.truth[head.labels == head.names.index("cerebellum") + 1].mean(),
        pet.maps["dvr"].get_fdata(),
    )
    tia = demo.run(folder, "tia", scans, regions="data/spect/regions.nii.gz")
    voxel_ml = np.linalg.det(torso.affine) / 1000
    demo.compare("TIAc (h)", torso, torso.truth * voxel_ml, tia.maps["tiac"].get_fdata() * voxel_ml, "sum")
    demo.run(folder, "dose", ["tia"], regions="data/spect/regions.nii.gz")
    return demo
