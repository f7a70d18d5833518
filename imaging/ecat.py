"""ECAT7 volumes, oriented and calibrated as nibabel does."""

from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

import numpy as np

from tracermap.imaging import nuclides
from tracermap.imaging.errors import InputError, reading
from tracermap.imaging.grid import Array, Grid
from tracermap.imaging.series import MOST_FRAMES, Patient, Series
from tracermap.imaging.timeline import Decay, Facts, Timeline
from tracermap.imaging.voxels import Voxels

MAGIC = b"MATRIX7"
_DECAY_CORRECTED = 1 << 9
_BLOCK = 512


class _Frames(Voxels):
    seekable = False

    def __init__(self, path: Path, order: list[int], shape: tuple[int, ...]) -> None:
        self.path, self.order, self.shape = path.absolute(), order, shape

    def read_into(self, out: Array, frame: int, first: int) -> None:
        from nibabel import ecat

        with reading(self.path, "ECAT7"):
            out[...] = ecat.load(self.path).get_frame(self.order[frame]).T[first : first + len(out)]

    def piece_slices(self, multiple: int = 1) -> list[slice]:
        return [slice(0, self.shape[1])]


def read_ecat(path: Path) -> Series:
    from nibabel import ecat

    with reading(path, "ECAT7"):
        _check_directory(path)
        image = ecat.load(path)
        header, subheaders = image.header, image.get_subheaders().subheaders
        order = sorted(range(len(subheaders)), key=lambda index: int(subheaders[index]["frame_start_time"]))
        frames = [subheaders[index] for index in order]
        shape = tuple(int(frames[0][f"{axis}_dimension"]) for axis in "zyx")
        affine = np.array(image.affine, float)
        affine[:3, 3] += [9 * float(frames[0][f"{axis}_offset"]) for axis in "xyz"]  # nibabel leaves them in cm
        grid = Grid.checked(path, shape, affine)
        if 2 * grid.size * len(frames) > path.stat().st_size:
            raise InputError(path, "it is cut off: it is too short for the frames in its header. Copy it again.")
    facts = Facts(str(path), {"units": "data_units", "injected activity": "dosage", "body weight": "patient_weight"})
    facts.warnings.append("Left and right are unverified for ECAT, whose readers disagree. Check them against anatomy.")
    if len(frames) < header["num_frames"]:
        facts.warnings.append(f"The header announces {header['num_frames']} frames, and {len(frames)} are stored.")
    if header["calibration_unitS"] != 1 and header["ecat_calibration_factor"] != 1:
        facts.warnings.append("The file is marked uncalibrated. Its calibration factor was applied.")
    return Series(
        grid,
        _Frames(path, order, (len(frames), *shape)),
        _timeline(header, frames, facts, shape[0]),
        [path],
        kind="ECAT7",
        modality="PT",
        units=_text(header["data_units"]) or None,
        activity=float(header["dosage"]) if header["dosage"] > 1e5 else None,
        weight=float(header["patient_weight"]) or None,
        patient=Patient(_text(header["patient_id"]), _text(header["patient_name"])),
    )


def _check_directory(path: Path) -> None:
    """nibabel follows the chain of directory blocks without limit, so a garbled one would never end."""
    block = 2
    for _ in range(MOST_FRAMES // 31 + 1):
        block = int(np.fromfile(path, ">i4", 4, offset=(block - 1) * _BLOCK)[1])
        if block <= 2:
            return
    raise InputError(path, "its list of frames never ends, so it is damaged. Copy or export it again.")


def _text(field: Any) -> str:
    return str(field.item().split(b"\0")[0].decode("latin-1").strip())


def _timeline(header: Any, frames: list[Any], facts: Facts, slices: int) -> Timeline:
    start, duration = (
        np.repeat([[float(frame[key]) / 1000] for frame in frames], slices, axis=1)
        for key in ("frame_start_time", "frame_duration")
    )
    scan, dose, half_life = (
        int(header["scan_start_time"]),
        int(header["dose_start_time"]),
        float(header["isotope_halflife"]),
    )
    timeline = Timeline(
        facts, start, duration, zero=datetime(1970, 1, 1) + timedelta(seconds=scan) if scan > 0 else None
    )
    facts.origins |= {
        "frame times": "frame_start_time",
        "frame durations": "frame_duration",
        "injection time": "dose_start_time",
        "decay reference": "corrections_applied",
        "nuclide": "isotope_name",
    }
    nuclide = nuclides.by_name(_text(header["isotope_name"]))
    timeline.nuclide = nuclide.name if nuclide else None
    timeline.half_life = half_life if half_life > 0 else nuclide.half_life if nuclide else None
    if scan > 0 and dose > 0 and -20 * (timeline.half_life or np.inf) < dose - scan <= 3600:
        timeline.injection = float(dose - scan)
    else:
        facts.doubts["injection time"] = "its injection time is missing, or impossible for the time of the scan"
    corrected = {bool(int(frame["corrections_applied"]) & _DECAY_CORRECTED) for frame in frames}
    if corrected == {True}:
        timeline.decay, timeline.decay_time = Decay.TIME, np.zeros_like(start)
    elif corrected == {False} and all(float(frame["decay_corr_fctr"]) in (0, 1) for frame in frames):
        timeline.decay = Decay.NONE
    else:
        facts.doubts["decay reference"] = "its frames' flags and factors disagree on whether decay was corrected"
    return timeline
