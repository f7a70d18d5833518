"""Peak memory and time on 3.8 GB series and on a tenth of that: python -m benchmarks.scale (needs 20 GB of disk)"""

import shutil
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np

import tracermap
from benchmarks.measuring import TRACERMAP, command, table
from tests import studies
from tracermap.pipelines.demo import exports, phantoms


def tiled(phantom, times):
    return replace(phantom, image=np.tile(phantom.image.T, (1, *times[::-1])).T, labels=np.tile(phantom.labels, times))


def pet(folder, head, times):
    head = tiled(head, times)
    studies.save_head(head, folder)
    exports.save_dicom(folder / "dicom", head, range(len(head.seconds)), "C-11", 500, corrected=True)
    tracermap.convert(folder / "pet.nii", folder / "zipped.nii.gz")
    names = {"pet, NIfTI": "pet.nii", "pet, gzipped": "zipped.nii.gz", "pet, DICOM": "dicom"}
    return head.image.nbytes, {
        name: ["pet", folder / file, "--blood", folder / "blood.tsv"] for name, file in names.items()
    }


def tia(folder, torso, times):
    torso = tiled(torso, times)
    folder.mkdir()
    for number, scan in enumerate(studies.scans(replace(torso, affine=np.diag([2, 2, 2, 1])))["source"]):
        scan.to_filename(folder / f"{number}.nii")
    options = "--times 4h,24h,96h,168h --nuclide Lu-177 --activity 70GBq --units Bq/mL --decay-corrected-to scan"
    return torso.image.nbytes, {"tia, NIfTI": ["tia", *sorted(folder.iterdir()), *options.split()]}


def main():
    rows = {}
    studies_at = [
        (pet, phantoms.head((200, 200, 70)), [(1, 1, 1), (2, 1, 5)]),
        (tia, phantoms.torso((256, 256, 362), shift_mm=10), [(1, 1, 1), (2, 1, 5)]),
    ]
    with tempfile.TemporaryDirectory() as name:
        for write, phantom, repeats in studies_at:
            for size, times in zip(("tenth", "whole"), repeats, strict=True):
                size_bytes, runs = write(Path(name, "in"), phantom, times)
                for title, words in runs.items():
                    seconds, megabytes = command([*TRACERMAP, *words, "-o", Path(name, "out"), "--overwrite"])
                    figures = {f"{size}: GB": size_bytes / 1e9, f"{size}: s": seconds, f"{size}: peak MB": megabytes}
                    rows[title] = rows.get(title, {"job": title}) | figures
                shutil.rmtree(Path(name, "in"))
    table(
        "Default options, with the report",
        [row | {"time ratio": row["whole: s"] / row["tenth: s"]} for row in rows.values()],
    )


if __name__ == "__main__":
    main()
