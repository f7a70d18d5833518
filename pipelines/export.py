"""`convert` and `tacs`: an image as NIfTI or as regional curves, with a sidecar that reads back the same."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from tracermap import __version__
from tracermap.imaging import nifti
from tracermap.imaging.errors import InputError
from tracermap.imaging.masks import read_mask
from tracermap.imaging.series import SUV, Series
from tracermap.imaging.sidecar import Sidecar, blood_clock, describe_timeline, stem
from tracermap.imaging.tables.write import Row, write_rows
from tracermap.imaging.timeline import Decay
from tracermap.imaging.voxels import scaled, staged
from tracermap.pipelines.engine import Engine
from tracermap.pipelines.options import ConvertOptions, TacsOptions
from tracermap.pipelines.publish import Destination
from tracermap.pipelines.record import write_json
from tracermap.pipelines.settings import require
from tracermap.pipelines.sources import open_study
from tracermap.pipelines.voxelwise import region_sums


@dataclass
class Exported:
    path: str | None
    sidecar: Sidecar
    warnings: list[str]
    table: list[Row] | None = None

    def summary(self) -> str:
        return f"Wrote {self.path}: {len(self.sidecar['FrameDuration'])} frame(s) in {self.sidecar['Units']}"


def convert(options: ConvertOptions) -> Exported:
    path = _file(require(options, "out", "the output (-o FILE.nii.gz)"), nifti.ENDINGS)
    with Engine(options) as engine:
        series = _in_units(open_study(options), options.suv)
        sidecar = _sidecar(series)

        def write(target: Path) -> None:
            voxels = series.voxels if series.voxels.seekable else engine.stage(series.voxels)
            middle = slice(voxels.shape[1] // 4, voxels.shape[1] // 4 + min(voxels.shape[1] // 2 + 1, 40))
            nifti.write_nifti(
                target, series.grid, voxels, nifti.display_window(voxels.read_frame(voxels.shape[0] - 1, middle))
            )

        _publish(path, options.overwrite, write, sidecar, series.files)
    return Exported(options.out, sidecar, series.facts.warnings)


def to_nibabel(options: ConvertOptions) -> Any:
    import nibabel

    series = _in_units(open_study(options), options.suv)
    values = staged(series.voxels, in_memory=True).read()
    header = nifti.make_header(series.grid, len(values), (0, 0))
    return nibabel.Nifti1Image(
        values.T if len(values) > 1 else values[0].T, header.get_best_affine(), header, _sidecar(series)
    )


def tacs(options: TacsOptions) -> Exported:
    path = None if options.out is None else _file(options.out, (".tsv",))
    with Engine(options) as engine:
        series = open_study(options)
        timeline = series.timeline
        series = _in_units(series, options.suv or (series.units == SUV and timeline.injection is None))
        if timeline.decay is Decay.NONE and series.units != SUV:
            series = replace(series, voxels=series.corrected(), timeline=replace(timeline, decay=Decay.INJECTION))
        mask = read_mask(require(options, "regions", "--regions"), series.grid)
        sums, counts = region_sums(engine.stage(series.voxels), mask.regions)
    start, duration = series.timeline.frames()
    zero = timeline.injection if timeline.injection is not None else float(start.min())
    # A region has the mean times of its slices. Regions whose times differ get rows of their own.
    rows: dict[tuple[float, float], Row] = {}
    for index, region in enumerate(mask.regions):
        share = np.zeros(start.shape[1])
        share[region.box[0]] = region.inside.sum(axis=(1, 2))
        limits = np.array([start, start + duration]) - zero
        times = (
            limits @ share / share.sum()
            if len(start) > 1 and share.any()
            else [limits[0].min(axis=1), limits[1].max(axis=1)]
        )
        for frame, (first, last) in enumerate(np.round(times, 3).T.tolist() if share.any() else []):
            row = rows.setdefault(
                (first, last),
                {"frame_start": first, "frame_end": last}
                | dict.fromkeys(series.patient.redact(r.name) for r in mask.regions),
            )
            row[series.patient.redact(region.name)] = (
                sums[frame, index] / counts[frame, index] if counts[frame, index] else None
            )
    table = [rows[key] for key in sorted(rows)]
    sidecar = _sidecar(series, zero)
    warnings = series.facts.warnings + mask.warnings
    if timeline.injection is None:
        sidecar["InjectionStart"] = None
        warnings.append("The injection time is unknown, so times count from the start of the scan. See --injected-at.")
    if path is not None:
        _publish(path, options.overwrite, lambda target: write_rows(target, table), sidecar, series.files + mask.files)
    return Exported(options.out, sidecar, warnings, table)


def _in_units(series: Series, suv: bool) -> Series:
    voxels = scaled(series.voxels, series.to_suv() if suv else series.to_becquerel())
    timeline = replace(series.timeline, decay=Decay.INJECTION, decay_time=None) if suv else series.timeline
    return replace(series, voxels=voxels, units=SUV if suv else "Bq/mL", timeline=timeline)


def _sidecar(series: Series, zero: float | None = None) -> Sidecar:
    sidecar = {"Units": "g/mL" if series.units == SUV else series.units, **describe_timeline(series.timeline, zero)}
    if (clock := blood_clock(series.sidecar, series.source)) != sidecar.get("InjectionStart", 0) and series.sidecar:
        sidecar["BloodInjectionStart"] = clock
    if series.modality:
        sidecar["Modality"] = series.modality
    if series.units == SUV:
        sidecar["SUVType"] = "BW"
    if series.activity:
        sidecar |= {"InjectedRadioactivity": series.activity / 1e6, "InjectedRadioactivityUnits": "MBq"}
    if series.weight:
        sidecar["BodyWeight"] = series.weight
    return sidecar | {"ConversionSoftware": "tracermap", "ConversionSoftwareVersion": __version__}


def _file(out: str, endings: tuple[str, ...]) -> Path:
    if not out.endswith(endings) or Path(out).is_dir():
        raise InputError(
            out, f"the output must be a file whose name ends in {' or '.join(endings)}. Choose such a name."
        )
    return Path(out)


def _publish(path: Path, overwrite: bool, write: Callable[[Path], None], sidecar: Sidecar, inputs: list[Path]) -> None:
    names = [f"{stem(path)}.json", path.name]

    def write_both(folder: Path) -> None:
        write_json(folder / names[0], sidecar)
        write(folder / path.name)

    with Destination(path.parent, overwrite, path.name, names) as destination:
        destination.publish(write_both, inputs)
