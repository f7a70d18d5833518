"""Regenerate the exports in this folder: python -m test_images.make"""

import shutil
from pathlib import Path

from test_images import exports

EXPORTS = {
    "siemens-classic": lambda path: exports.save(exports.classic(), path),
    "ge-uncorrected": lambda path: exports.save(exports.classic(vendor="GE MEDICAL SYSTEMS", decay="NONE"), path),
    "enhanced": lambda path: exports.save(exports.enhanced(), path),
    "spect": lambda path: exports.save(exports.nuclear_medicine(), path),
    "ecat7.v": exports.ecat,
    "bids.nii": exports.nifti,
}


def make(folder):
    for name, write in EXPORTS.items():
        shutil.rmtree(folder / name, ignore_errors=True)
        write(folder / name)


if __name__ == "__main__":
    make(Path(__file__).parent)
