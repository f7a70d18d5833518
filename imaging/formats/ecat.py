"""ECAT7 volumes, calibrated as nibabel does.

The format has no affine. For a patient who lies head first and supine, its axes run towards the left, the back and the
feet: nibabel, dcm2niix and PET2BIDS agree on that. The last two read a file without a position the same way. For the
other positions they contradict each other, so the user is asked.
"""

import re
from dataclasses import replace
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

import numpy as np

from tracermap.imaging import nuclides
from tracermap.imaging.errors import InputError, reading
from tracermap.imaging.facts import Fact
from tracermap.imaging.formats.volumes import nibabel_faults
from tracermap.imaging.grid import Array, Grid
from tracermap.imaging.series import MOST_FRAMES, AssumedAxes, Patient, Series
from tracermap.imaging.timeline import Correction, Decay, Isotope, Timeline
from tracermap.imaging.voxels import Voxels

_STORED_AXES = "LPI"
_HEAD_FIRST_SUPINE, _UNKNOWN_POSITION = 3, 8
_DECAY_CORRECTED = 1 << 9
_BLOCK = 512
_HRRT = 328
_MODES = {3: "static", 4: "dynamic", 5: "gated"}
_ATTENUATION = {1 << 1: "measured", 1 << 2: "calculated"}


class _Frames(Voxels):
    seekable = False

    def __init__(self, path: Path, order: list[int], shape: tuple[int, ...]) -> None:
        self.path, self.order, self.shape = path.absolute(), order, shape

    def read_into(self, out: Array, frame: int, first: int) -> None:
        from nibabel import ecat

        with reading(self.path, "ECAT7", *nibabel_faults()):
            values = ecat.load(self.path).get_frame(self.order[frame], "neurological").T  # flips all three axes
        if values.shape != self.shape[1:]:
            raise InputError(self.path, "its frames differ in size, so it is damaged. Copy or export it again.")
        out[...] = values[first : first + len(out)]

    def piece_slices(self, multiple: int = 1) -> list[slice]:
        return [slice(0, self.shape[1])]


def read_ecat(path: Path) -> Series:
    from nibabel import ecat

    _check_directory(path)
    with reading(path, "ECAT7", *nibabel_faults()):
        image = ecat.load(path)
        header, subheaders, affine = image.header, image.get_subheaders().subheaders, np.array(image.affine, float)
    order = sorted(range(len(subheaders)), key=lambda index: int(subheaders[index]["frame_start_time"]))
    frames = [subheaders[index] for index in order]
    shape = tuple(int(frames[0][f"{axis}_dimension"]) for axis in "zyx")
    affine[:3, 3] += [9 * float(frames[0][f"{axis}_offset"]) for axis in "xyz"]  # nibabel leaves them in cm
    grid = Grid.checked(path, shape, affine)
    if 2 * grid.size * len(frames) > path.stat().st_size:
        raise InputError(path, "it is cut off: it is too short for the frames in its header. Copy it again.")
    units, weight = _text(header["data_units"]) or None, float(header["patient_weight"]) or None
    activity = float(header["dosage"]) if header["dosage"] > 1e5 else None
    found = {"units": Fact(units, "data_units"), "injected activity": Fact(activity, "dosage")}
    timeline = _timeline(header, frames, str(path), shape[0])
    facts = timeline.facts.noting({**found, "body weight": Fact(weight, "patient_weight")}, *_warnings(header, frames))
    return Series(
        grid,
        _Frames(path, order, (len(frames), *shape)),
        replace(timeline, facts=facts),
        [path],
        kind="ECAT7",
        modality="PT",
        units=units,
        activity=activity,
        weight=weight,
        patient=Patient(_text(header["patient_id"]), _text(header["patient_name"])),
        tracer=_text(header["radiopharmaceutical"]),
        assumed_axes=_assumed_axes(int(header["patient_orientation"])),
        protocol=_protocol(header, frames[0]),
    )


def _protocol(header: Any, frame: Any) -> dict[str, Any]:
    model, corrections = int(header["system_type"]), int(frame["corrections_applied"])
    method = re.search(r"\b(OP-?)?(OSEM|MLEM|FBP)(-?[23]D)?", _text(frame["annotation"]), re.IGNORECASE)  # free text
    found = {
        "Manufacturer": model and "Siemens",
        "ManufacturersModelName": model and ("HRRT" if model == _HRRT else f"ECAT {model}"),
        "AcquisitionMode": _MODES.get(int(header["acquisition_type"])),
        "ReconMethodName": method and method[0],
        "AttenuationCorrection": next((name for bit, name in _ATTENUATION.items() if corrections & bit), None),
    }
    return {key: value for key, value in found.items() if value}


def _assumed_axes(position: int) -> AssumedAxes:
    if position == _HEAD_FIRST_SUPINE:
        return AssumedAxes(_STORED_AXES)
    if position == _UNKNOWN_POSITION:
        doubt = "Left and right are unverified: the ECAT file states no position, so head first and supine was taken."
        return AssumedAxes(_STORED_AXES, doubt)
    doubt = f"Its patient_orientation is {position}, not head first and supine, so its orientation is unknown."
    return AssumedAxes(_STORED_AXES, doubt, must_be_given=True)


def _warnings(header: Any, frames: list[Any]) -> list[str]:
    warnings = []
    if len(frames) < header["num_frames"]:
        warnings.append(f"The header announces {header['num_frames']} frames, and {len(frames)} are stored.")
    if header["calibration_unitS"] != 1 and header["ecat_calibration_factor"] != 1:
        warnings.append("The file is marked uncalibrated. Its calibration factor was applied.")
    return warnings


def _check_directory(path: Path) -> None:
    """nibabel follows the chain of directory blocks without limit, so a garbled one would never end."""
    block = 2
    for _ in range(MOST_FRAMES // 31 + 1):
        with reading(path, "ECAT7"):
            entry = np.fromfile(path, ">i4", 4, offset=min((block - 1) * _BLOCK, path.stat().st_size))
        if len(entry) < 4:
            raise InputError(path, "it is cut off: its list of frames is missing. Copy or export it again.")
        if (block := int(entry[1])) <= 2:
            return
    raise InputError(path, "its list of frames never ends, so it is damaged. Copy or export it again.")


def _text(field: Any) -> str:
    return str(field.item().split(b"\0")[0].decode("latin-1").strip())


def _timeline(header: Any, frames: list[Any], source: str, slices: int) -> Timeline:
    start, duration = (
        np.repeat([[float(frame[key]) / 1000] for frame in frames], slices, axis=1)
        for key in ("frame_start_time", "frame_duration")
    )
    scan, isotope = int(header["scan_start_time"]), _isotope(header)
    return Timeline.of(
        source,
        datetime(1970, 1, 1) + timedelta(seconds=scan) if scan > 0 else None,
        Fact(start, "frame_start_time"),
        Fact(duration, "frame_duration"),
        _injection(scan, int(header["dose_start_time"]), isotope.half_life if isotope else np.inf),
        _correction(frames, start.shape),
        Fact(isotope, "isotope_name"),
    )


def _isotope(header: Any) -> Isotope | None:
    nuclide, half_life = nuclides.by_name(_text(header["isotope_name"])), float(header["isotope_halflife"])
    if half_life > 0:
        return Isotope(nuclide.name if nuclide else None, half_life)
    return Isotope(nuclide.name, nuclide.half_life) if nuclide else None


def _injection(scan: int, dose: int, half_life: float) -> Fact[float]:
    if scan > 0 and dose > 0 and -20 * half_life < dose - scan <= 3600:
        return Fact(float(dose - scan), "dose_start_time")
    return Fact(None, problem="its injection time is missing, or impossible for the time of the scan")


def _correction(frames: list[Any], shape: tuple[int, ...]) -> Fact[Correction]:
    corrected = {bool(int(frame["corrections_applied"]) & _DECAY_CORRECTED) for frame in frames}
    if corrected == {True}:
        return Fact(Correction(Decay.TIME, np.zeros(shape)), "corrections_applied")
    if corrected == {False} and all(float(frame["decay_corr_fctr"]) in (0, 1) for frame in frames):
        return Fact(Correction(Decay.NONE), "corrections_applied")
    return Fact(None, problem="its frames' flags and factors disagree on whether decay was corrected")
