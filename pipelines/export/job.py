"""`convert` and `tacs`: an image as NIfTI or as regional curves, with a sidecar that reads back the same."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from tracermap.imaging.errors import InputError
from tracermap.imaging.formats import nifti
from tracermap.imaging.grid import Array
from tracermap.imaging.regions import Region
from tracermap.imaging.series import SUV, Series
from tracermap.imaging.sidecar import Sidecar
from tracermap.imaging.tables.write import Row, write_rows
from tracermap.imaging.timeline import Decay
from tracermap.imaging.voxels import Voxels, scaled, staged
from tracermap.pipelines.engine.image import TimedImage, region_sums
from tracermap.pipelines.engine.masking import masked
from tracermap.pipelines.engine.placement import Tissue
from tracermap.pipelines.engine.scheduler import Engine
from tracermap.pipelines.export.options import ConvertOptions, TacsOptions
from tracermap.pipelines.export.pairs import publish_pair
from tracermap.pipelines.export.sidecars import sidecar_of
from tracermap.pipelines.options.job import Request, require
from tracermap.pipelines.results.record import Record
from tracermap.pipelines.sources import open_mask, open_study

_DYNAMIC_FRAMES = 8


@dataclass(frozen=True)
class Exported:
    path: str | None
    sidecar: Sidecar
    warnings: list[str]
    table: list[Row] | None = None

    def summary(self) -> str:
        return f"Wrote {len(self.sidecar['FrameDuration'])} frame(s) in {self.sidecar['Units']}"


def convert(request: Request[ConvertOptions]) -> Exported:
    options = request.options
    path = _file(require(options.out, "the output (-o FILE.nii.gz)"), nifti.ENDINGS)
    with Engine(options.computing, quiet=options.writing.quiet) as engine:
        series = _in_units(open_study(options.source, options.reading), options.suv)
        sidecar = sidecar_of(series)

        def write(target: Path) -> None:
            voxels = series.voxels if series.voxels.seekable else engine.stage(series.voxels)
            middle = slice(voxels.shape[1] // 4, voxels.shape[1] // 4 + min(voxels.shape[1] // 2 + 1, 40))
            nifti.write_nifti(
                target, series.grid, voxels, nifti.display_window(voxels.read_frame(voxels.shape[0] - 1, middle))
            )

        warnings = publish_pair(path, options.writing.overwrite, write, sidecar, series.files)
    return Exported(options.out, sidecar, [*series.facts.warnings, *warnings])


def to_nibabel(options: ConvertOptions) -> Any:
    import nibabel

    series = _in_units(open_study(options.source, options.reading), options.suv)
    values = staged(series.voxels, in_memory=True).read()
    header = nifti.make_header(series.grid, len(values), (0, 0))
    return nibabel.Nifti1Image(
        values.T if len(values) > 1 else values[0].T, header.get_best_affine(), header, sidecar_of(series)
    )


def tacs(request: Request[TacsOptions]) -> Exported:
    options = request.options
    path = None if options.out is None else _file(options.out, (".tsv",))
    with Engine(options.computing, quiet=options.writing.quiet) as engine:
        series = open_study(options.source, options.reading)
        timeline = series.timeline
        series = _in_units(series, options.suv or (series.units == SUV and timeline.injection is None))
        if timeline.decay is Decay.NONE and series.units != SUV:
            series = replace(series, voxels=series.corrected(), timeline=replace(timeline, decay=Decay.INJECTION))
        record = Record(request.job, patients={series.patient})
        mask = open_mask(record, "regions", require(options.regions, "--regions"), series.grid)
        voxels = engine.stage(series.voxels)
        _tissue(series, voxels, engine).require_under(mask.regions, "--regions")
        sums, counts = region_sums(voxels, mask.regions)
    zero = timeline.injection if timeline.injection is not None else float(series.timeline.frames()[0].min())
    with np.errstate(all="ignore"):
        table = _curve_rows(series, mask.regions, sums / counts, zero)
    sidecar = sidecar_of(series, zero)
    warnings = [*series.facts.warnings, *record.warnings]
    if timeline.injection is None:
        sidecar["InjectionStart"] = None
        warnings.append("The injection time is unknown, so times count from the start of the scan. See --injected-at.")
    if path is not None:
        warnings += publish_pair(
            path,
            options.writing.overwrite,
            lambda target: write_rows(target, table),
            sidecar,
            series.files + mask.files,
        )
    return Exported(options.out, sidecar, warnings, table)


def _tissue(series: Series, voxels: Voxels, engine: Engine) -> Tissue:
    """Only dynamic PET is sure to show the whole body."""
    weights, everywhere = series.timeline.frames()[1].max(axis=1), np.broadcast_to(True, series.grid.shape)
    timed = TimedImage[Any](series.source, series.grid, voxels, [])
    image = masked(timed, everywhere, weights, engine, gaps_allowed=True)
    return Tissue(image, shows_body=series.modality != "NM" and len(weights) >= _DYNAMIC_FRAMES)


def _curve_rows(series: Series, regions: list[Region], means: Array, zero: float) -> list[Row]:
    """A region has the mean times of its slices. Regions whose times differ get rows of their own."""
    start, duration = series.timeline.frames()
    limits, names = np.array([start, start + duration]) - zero, [region.name for region in regions]
    rows: dict[tuple[float, float], Row] = {}
    for region, name, curve in zip(regions, names, means.T.tolist(), strict=True):
        if not region.size:
            continue
        share = np.zeros(start.shape[1])
        share[region.box[0]] = region.inside.sum(axis=(1, 2)) / region.size
        times = limits @ share if len(start) > 1 else [limits[0].min(axis=1), limits[1].max(axis=1)]
        for (first, last), value in zip(np.round(times, 3).T.tolist(), curve, strict=True):
            row = rows.setdefault((first, last), {"frame_start": first, "frame_end": last} | dict.fromkeys(names))
            row[name] = value if np.isfinite(value) else None
    return [rows[key] for key in sorted(rows)]


def _in_units(series: Series, suv: bool) -> Series:
    voxels = scaled(series.voxels, series.to_suv() if suv else series.to_becquerel())
    timeline = replace(series.timeline, decay=Decay.INJECTION, decay_time=None) if suv else series.timeline
    return replace(series, voxels=voxels, units=SUV if suv else "Bq/mL", timeline=timeline)


def _file(out: str, endings: tuple[str, ...]) -> Path:
    if not out.endswith(endings) or Path(out).is_dir():
        raise InputError(
            out, f"the output must be a file whose name ends in {' or '.join(endings)}. Choose such a name."
        )
    return Path(out)
