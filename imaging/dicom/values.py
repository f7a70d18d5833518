"""What a DICOM series' values mean: Bq/mL, an SUV of some kind, or counts."""

from typing import NamedTuple

import numpy as np
from pydicom import Dataset

from tracermap.imaging.dicom.attributes import DamagedAttributeError, first_item, number, text
from tracermap.imaging.dicom.planes import Plane
from tracermap.imaging.errors import InputError
from tracermap.imaging.facts import Fact
from tracermap.imaging.grid import Array
from tracermap.imaging.series import SUV
from tracermap.imaging.units import factor_to


class Scale(NamedTuple):
    """Stored values times `factor` are in `units`."""

    units: Fact[str]
    factor: Array | float = 1.0
    warnings: tuple[str, ...] = ()


def injected_activity(dataset: Dataset) -> Fact[float]:
    """In Bq. Files mix Bq with MBq, but the ranges of real doses do not overlap between them."""
    dose = number(first_item(dataset, "RadiopharmaceuticalInformationSequence"), "RadionuclideTotalDose")
    return Fact(None if dose <= 0 else dose * 1e6 if dose < 1e5 else dose, "RadionuclideTotalDose (0018,1074)")


def tracer_name(dataset: Dataset) -> str:
    """The typed name and the coded one, since either may be a placeholder. A damaged one stops no run."""
    drug = first_item(dataset, "RadiopharmaceuticalInformationSequence")
    try:
        code = first_item(drug, "RadiopharmaceuticalCodeSequence")
        names = text(drug, "Radiopharmaceutical"), text(code, "CodeMeaning")
    except DamagedAttributeError:
        return ""
    return "; ".join(dict.fromkeys(filter(None, map(str.strip, names))))


def body_weight(dataset: Dataset) -> Fact[float]:
    """In kg. Some files have grams."""
    weight = number(dataset, "PatientWeight")
    return Fact(None if weight <= 0 else weight / 1000 if weight >= 1000 else weight, "PatientWeight")


def read_scale(planes: list[list[Plane]], dataset: Dataset, voxel_ml: float, source: str) -> Scale:
    if len({plane.units for frame in planes for plane in frame}) > 1:
        raise InputError(source, "its slices are in different units. Export the one series again, by itself.")
    scale = _stated_scale(planes, dataset, voxel_ml)
    is_quantitative = scale.units.value == SUV or factor_to(scale.units.value, "Bq/mL")
    if not (is_quantitative and lacks_attenuation_correction(dataset)):
        return scale
    if text(dataset, "Modality") == "NM":
        return scale._replace(
            warnings=("CorrectedImage does not list attenuation correction. Check that it was applied.",)
        )
    return scale._replace(
        units=Fact(None, scale.units.origin, "it is not quantitative: it has no attenuation correction")
    )


def _stated_scale(planes: list[list[Plane]], dataset: Dataset, voxel_ml: float) -> Scale:
    units, origin = planes[0][0].units, planes[0][0].scale_origin
    if text(dataset, "Modality") == "CT":
        return Scale(Fact("HU", origin))
    if factor_to(units, "Bq/mL"):
        return Scale(Fact("Bq/mL" if units.upper() == "BQML" else units, origin))
    if "suvbw" in units.lower():
        return Scale(Fact(SUV, origin))
    if units in ("GML", "CM2ML"):
        return _suv_by_weight("BSA" if units == "CM2ML" else text(dataset, "SUVType") or "BW", dataset, origin)
    if units == "CPS" and "DCAL" in text(dataset, "CorrectedImage"):
        return Scale(Fact("Bq/mL", origin), 1 / voxel_ml)
    if units == "CNTS" and (philips := _philips_scale(planes)):
        return philips
    name = "cps" if units == "CPS" else "counts" if units in ("CNTS", "") or "count" in units else units
    cause = f"its units are {units}" if units else "it states no units and so holds counts"
    return Scale(Fact(name, origin, f"it is not quantitative: {cause}, with no calibration to Bq/mL"))


def lacks_attenuation_correction(dataset: Dataset) -> bool:
    corrections = text(dataset, "CorrectedImage")
    return text(dataset, "AttenuationCorrected") == "NO" or bool(corrections and "ATTN" not in corrections)


def _philips_scale(planes: list[list[Plane]]) -> Scale | None:
    factors = np.moveaxis(np.array([[plane.philips_factors for plane in frame] for frame in planes]), -1, 0)
    for factor, units, tag in zip(factors, ("Bq/mL", SUV), ("1009", "1000"), strict=True):
        if factor.min() > 0:
            return Scale(Fact(units, f"CNTS times Philips' factor (7053,{tag})"), factor)
    return None


def _suv_by_weight(kind: str, dataset: Dataset, origin: str) -> Scale:
    if kind == "BW":
        return Scale(Fact(SUV, origin))
    weight, height = body_weight(dataset).value, number(dataset, "PatientSize")
    height *= 100 if height < 3 else 1
    if weight and height > 0 and (size := _body_size(kind, weight, height, text(dataset, "PatientSex"))):
        return Scale(Fact(SUV, origin), weight / size)
    return Scale(Fact(None, origin, f"it holds SUV of type {kind}, without the weight and height to convert it"))


def _body_size(kind: str, kg: float, cm: float, sex: str) -> float | None:
    """What stands for the weight in each SUVType, by PS3.3 C.8.9.1.1.3. Another or unknown sex takes the mean."""
    bmi = kg / (cm / 100) ** 2
    male, female = {
        "LBM": (1.10 * kg - 120 * (kg / cm) ** 2, 1.07 * kg - 148 * (kg / cm) ** 2),
        "LBMJAMES128": (1.10 * kg - 128 * (kg / cm) ** 2, 1.07 * kg - 148 * (kg / cm) ** 2),
        "LBMJANMA": (9270 * kg / (6680 + 216 * bmi), 9270 * kg / (8780 + 244 * bmi)),
        "IBW": (48 + 1.06 * (cm - 152), 45.5 + 0.91 * (cm - 152)),
        "BSA": (10 * 0.007184 * kg**0.425 * cm**0.725,) * 2,
    }.get(kind, (0, 0))
    size = {"M": male, "F": female}.get(sex, (male + female) / 2)
    return size if size > 0 else None
