"""What a DICOM series' values mean: Bq/mL, an SUV of some kind, or counts."""

import numpy as np
from pydicom import Dataset

from tracermap.imaging.dicom.header import PHILIPS_ACTIVITY, PHILIPS_SUV
from tracermap.imaging.dicom.planes import Plane, first_item
from tracermap.imaging.errors import InputError
from tracermap.imaging.series import SUV, Series
from tracermap.imaging.units import factor_to
from tracermap.imaging.voxels import scaled


def read_amounts(series: Series, dataset: Dataset) -> None:
    """Files mix Bq with MBq and kg with g. The ranges of real doses and weights do not overlap between them."""
    dose = float(first_item(dataset, "RadiopharmaceuticalInformationSequence").get("RadionuclideTotalDose") or 0)
    weight = float(dataset.get("PatientWeight") or 0)
    series.activity = None if dose <= 0 else dose * 1e6 if dose < 1e5 else dose
    series.weight = None if weight <= 0 else weight / 1000 if weight >= 1000 else weight
    series.facts.origins |= {"injected activity": "RadionuclideTotalDose (0018,1074)", "body weight": "PatientWeight"}


def read_units(series: Series, planes: list[list[Plane]], dataset: Dataset) -> None:
    facts, stated = series.facts, {plane.units for frame in planes for plane in frame}
    if len(stated) > 1:
        raise InputError(series.source, "its slices are in different units. Export the one series again, by itself.")
    units, corrections = str(stated.pop() or ""), dataset.get("CorrectedImage") or []
    facts.origins["units"] = planes[0][0].scale_origin
    if series.modality == "CT":
        series.units = "HU"
    elif factor_to(units, "Bq/mL"):
        series.units = "Bq/mL" if units.upper() == "BQML" else units
    elif units in ("GML", "CM2ML") or "suvbw" in units.lower():
        _from_suv(series, "BSA" if units == "CM2ML" else str(dataset.get("SUVType") or "BW"), dataset)
    elif units == "CPS" and "DCAL" in corrections:
        series.voxels, series.units = scaled(series.voxels, 1 / series.grid.voxel_ml), "Bq/mL"
    elif not (units == "CNTS" and _from_philips_counts(series, planes, dataset)):
        series.units = "cps" if units == "CPS" else "counts" if units in ("CNTS", "") or "count" in units else units
        cause = f"its units are {units}" if units else "it states no units and so holds counts"
        facts.doubts["units"] = f"it is not quantitative: {cause}, with no calibration to Bq/mL"
    if lacks_attenuation_correction(dataset) and series.is_quantitative:
        if series.modality == "NM":
            facts.warnings.append("CorrectedImage does not list attenuation correction. Check that it was applied.")
        else:
            series.units, facts.doubts["units"] = None, "it is not quantitative: it has no attenuation correction"


def lacks_attenuation_correction(dataset: Dataset) -> bool:
    corrections = dataset.get("CorrectedImage")
    return dataset.get("AttenuationCorrected") == "NO" or bool(corrections and "ATTN" not in corrections)


def _from_philips_counts(series: Series, planes: list[list[Plane]], dataset: Dataset) -> bool:
    if not any("philips" in name.lower() for name in dataset.private_creators(0x7053) or ["philips"]):
        return False
    for tag, units, name in ((PHILIPS_ACTIVITY, "Bq/mL", "(7053,1009)"), (PHILIPS_SUV, SUV, "(7053,1000)")):
        factor = np.array([[float(plane.header.values.get(tag) or 0) for plane in frame] for frame in planes])
        if factor.min() > 0:
            series.voxels, series.units = scaled(series.voxels, factor), units
            series.facts.origins["units"] = f"CNTS times Philips' factor {name}"
            return True
    return False


def _from_suv(series: Series, kind: str, dataset: Dataset) -> None:
    """Turn any kind of SUV into that by body weight."""
    height = float(dataset.get("PatientSize") or 0)
    height *= 100 if height < 3 else 1
    if kind != "BW":
        size = _body_size(kind, series.weight, height, dataset.get("PatientSex")) if series.weight and height else None
        if not size or not series.weight:
            series.facts.doubts["units"] = f"it holds SUV of type {kind}, without the weight and height to convert it"
            return
        series.voxels = scaled(series.voxels, series.weight / size)
    series.units = SUV


def _body_size(kind: str, kg: float, cm: float, sex: str | None) -> float | None:
    """What stands for the weight in each SUVType, by PS3.3 C.8.9.1.1.3. Another or unknown sex takes the mean."""
    bmi = kg / (cm / 100) ** 2
    male, female = {
        "LBM": (1.10 * kg - 120 * (kg / cm) ** 2, 1.07 * kg - 148 * (kg / cm) ** 2),
        "LBMJAMES128": (1.10 * kg - 128 * (kg / cm) ** 2, 1.07 * kg - 148 * (kg / cm) ** 2),
        "LBMJANMA": (9270 * kg / (6680 + 216 * bmi), 9270 * kg / (8780 + 244 * bmi)),
        "IBW": (48 + 1.06 * (cm - 152), 45.5 + 0.91 * (cm - 152)),
        "BSA": (10 * 0.007184 * kg**0.425 * cm**0.725,) * 2,
    }.get(kind, (0, 0))
    size = {"M": male, "F": female}.get(sex or "", (male + female) / 2)
    return size if size > 0 else None
