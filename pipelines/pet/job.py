"""Read a PET study, prepare the model once, and apply it to the regions and the voxels."""

from dataclasses import dataclass
from pkgutil import resolve_name
from typing import TYPE_CHECKING

import numpy as np

from tracermap.imaging.errors import InputError
from tracermap.imaging.tables.write import Row
from tracermap.imaging.units import quantity
from tracermap.kinetics.frames import Frames
from tracermap.kinetics.model import Array, Block, Fit, ModelError, Status
from tracermap.kinetics.ratio import WithRatio
from tracermap.kinetics.registry import METHODS
from tracermap.kinetics.study import PetModel, Study
from tracermap.kinetics.uncertainty import propagate, residual_noise
from tracermap.pipelines.engine import Engine
from tracermap.pipelines.options import PetOptions
from tracermap.pipelines.pet.blood import Arterial, prepare_blood
from tracermap.pipelines.pet.data import PetData, read_data
from tracermap.pipelines.record import Record
from tracermap.pipelines.result import (
    STATUS,
    Map,
    Result,
    blaming,
    count_statuses,
    deliver,
    dicom_source,
    status_columns,
    status_counts,
)
from tracermap.pipelines.voxelwise import region_sums

if TYPE_CHECKING:
    from tracermap.pipelines.report.page import Page

_LARGE_MODEL_ERROR = 0.04
_UNITS_OF_SETTINGS = {"t_star": "min", "k2_ref": "/min", "reference_k5_plus_k6": "/min"}


@dataclass
class Analysis:
    """All that the report draws on."""

    data: PetData
    model: PetModel
    arterial: Arterial | None
    fits: list[Fit]
    result: Result


def run(options: PetOptions) -> Result:
    return deliver(options, compute)


def compute(options: PetOptions, engine: Engine) -> Result:
    record, model_class = Record.of("pet", options), resolve_name(METHODS[options.method])
    uses = next((need for need in model_class.needs if getattr(options, need) is not None), None)
    if uses is None:
        needs = " or ".join(f"--{need}" for need in model_class.needs)
        raise InputError(f"--method {options.method}", f"it needs an input function. Give {needs}.")
    t_star = None if options.t_star == "auto" else quantity(options.t_star, "min", "--t-star", positive=False)
    k2_ref = {"auto": None, "none": np.inf}.get(options.k2_ref.lower(), 0.0)
    k2_ref = quantity(options.k2_ref, "1/min", "--k2-ref") if k2_ref == 0 else k2_ref

    data = read_data(options, engine, record, needs_units=uses == "blood")
    result = Result(record, [], dicom_source=dicom_source(options, data.series))
    arterial, blood = None, None
    if uses == "blood":
        arterial = prepare_blood(options, data, record, model_class)
        blood, result.tables["input"] = arterial.measured.delayed(arterial.delay), arterial.rows(data.end)
    elif options.blood:
        record.warn(f"{model_class.title} works from the reference region alone, so the blood was not used.")
    if data.reference is not None and not data.reference.timing.duration @ data.reference.curves[:, 0] > 0:
        raise InputError(data.source, "it has no activity in the reference region. Choose another with --reference.")

    with blaming(data.source):
        model = model_class(
            Study(data.sample, blood, data.reference, arterial.volume if arterial else 0.0, t_star, k2_ref)
        )
        _record_model(record, model, options)
        fits = [_fit_if_possible(model, group.block) for group in data.groups]
        ratio = _ratio(model, data, record)
        if data.image is not None:
            stores = data.image.fit(engine, ratio or model)
            result.grid = data.image.grid
            result.layers = {q.name: Map(q, stores[q.name]) for q in (*(ratio or model).outputs, STATUS)}
            count_statuses(record, "voxels", status_counts(stores["status"]))
    result.table = _table(data, fits, ratio, result)
    count_statuses(record, "regions", np.bincount([row["status"] for row in result.table], minlength=2))

    def page(result: Result) -> "Page":
        from tracermap.pipelines.report.pet import pet_page

        return pet_page(Analysis(data, model, arterial, fits, result))

    result.page = page
    return result


def _record_model(record: Record, model: PetModel, options: PetOptions) -> None:
    record.step(model.summary, model.citation)
    record.results["model"] = model.bids_name
    for name, value in model.estimated.items():
        if getattr(options, name, "auto") == "auto":
            units = _UNITS_OF_SETTINGS.get(name)
            record.set(name, f"{value:.4g}{units}" if units else value, "estimated")
    if (error := model.estimated.get("model_error", 0)) > _LARGE_MODEL_ERROR:
        record.warn(
            f"The curves miss the model by about {error:.0%}. Check the input, the timing and the fits in the report."
        )
    for name in ("t_star", "k2_ref"):
        if name in model.estimated:
            record.step(f"{'t*' if name == 't_star' else 'k2′'} was {record.settings[name]['value']}.")
        elif getattr(options, name) != "auto":
            record.warn(f"{model.title} has no use for --{name.replace('_', '-')} here, so it was ignored.")


def fit_curves(model: PetModel, block: Block[Frames]) -> Fit:
    """A fit in which every value has a standard deviation."""
    fit = model.fit(block)
    lacking = [q.name for q in model.outputs if not q.name.endswith("_sd") and f"{q.name}_sd" not in fit.values]
    if lacking and fit.fitted is not None:
        variance = block.timing.variance(model.study.level(block.timing))[:, None]
        noise = residual_noise(block.curves, fit.fitted, variance, len(lacking))
        fit.values |= propagate(
            lambda moved: model.fit(block.having(moved)).values, block.curves, noise, fit.values, lacking
        )
    return fit


def _fit_if_possible(model: PetModel, block: Block[Frames]) -> Fit:
    """A column with too many empty cells does not stop the others."""
    try:
        return fit_curves(model, block)
    except ModelError:
        if len(block.timing) >= len(model.study.typical.timing):
            raise
    nothing = np.full(block.curves.shape[1], np.nan)
    return Fit.of({q.name: nothing.copy() for q in model.outputs}).flag(np.isnan(nothing), Status.TOO_FEW_POINTS)


def _ratio(model: PetModel, data: PetData, record: Record) -> WithRatio | None:
    if data.reference is None or model.study.blood is None:
        return None
    if model.outputs[0].name != "dv":
        record.warn(f"{model.title} works from the blood alone, so the reference region was not used.")
        return None
    values = fit_curves(model, data.reference).values
    record.results["reference_dv"] = dv = float(values["dv"][0])
    record.step("DVR is DV over the DV of the reference region's mean curve.")
    if not dv > 0:
        record.warn("The reference region's DV could not be determined, so there is no DVR.")
    return WithRatio(model, dv if dv > 0 else np.nan, float(values["dv_sd"][0]))


def _table(data: PetData, fits: list[Fit], ratio: WithRatio | None, result: Result) -> list[Row]:
    """A region with parts in several beds gets the mean of their estimates, by voxels."""
    count = len(data.names)
    total, status, voxels = dict[str, Array](), np.zeros(count, np.uint8), np.zeros(count)
    for group, fit in zip(data.groups, fits, strict=True):
        voxels[group.regions] += group.voxels
        status[group.regions] = np.where(status[group.regions], status[group.regions], fit.status)
        for name, values in fit.values.items():
            total.setdefault(name, np.zeros(count))[group.regions] += values * group.voxels
    status[voxels == 0] = Status.MISSING_DATA
    has_value = np.array([Status(code).has_value for code in status.tolist()])
    columns = {name: np.where(has_value, values / voxels, np.nan) for name, values in total.items()}
    columns |= ratio.ratios(columns) if ratio else {}
    main = list(
        dict.fromkeys([n for n in ("dv", "dvr") if n in columns] + [n for n in columns if not n.endswith("_sd")])
    )
    columns = {name: columns[name] for base in main for name in (base, f"{base}_sd") if name in columns}
    if "dvr" in columns:
        _pin_reference(data, columns)
        columns["bpnd"] = columns["dvr"] - 1
    if data.image is not None:
        for name in (name for name in main if name in (main[0], "dvr")):
            sums, counts = region_sums(result.layers[name].voxels, data.regions)
            columns[f"{name}_voxel_mean"] = sums[0] / counts[0]
        columns["volume_ml"] = voxels * data.image.grid.voxel_ml
    return [
        {
            "region": name,
            **{key: float(values[index]) for key, values in columns.items()},
            **status_columns(status[index]),
        }
        for index, name in enumerate(data.names)
    ]


def _pin_reference(data: PetData, columns: dict[str, Array]) -> None:
    """The reference's own DVR is 1 by definition."""
    for group in data.groups:
        if data.reference is not None and group.block.timing == data.reference.timing:
            same = group.regions[np.isclose(group.block.curves, data.reference.curves, rtol=1e-9, atol=0).all(axis=0)]
            same = same[np.isfinite(columns["dvr"][same])]
            columns["dvr"][same], columns["dvr_sd"][same] = 1, 0
