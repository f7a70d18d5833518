"""What a header says of the scanner, the tracer and the reconstruction, under BIDS's keys."""

import re
from contextlib import suppress
from typing import Any

from pydicom import Dataset

from tracermap.imaging.dates import time_of_day_apart
from tracermap.imaging.dicom.attributes import (
    DamagedAttributeError,
    first_item,
    moment,
    number,
    private,
    private_text,
    text,
    words,
)

_GE = "GEMS_PETD_01"
_GE_ITERATIONS, _GE_SUBSETS, _GE_IS_FILTERED, _GE_FILTER_MM = 0x000910B2, 0x000910B3, 0x000910BA, 0x000910BB
_GE_TRACER = 0x00091036
_BOLUS_S = 120
"""A later stop time is no proof of an infusion: it may be when the empty syringe was measured."""
_GAUSSIAN = re.compile(r"(?:gauss(?:ian)?|XYZG)[ ,=]*(\d+(?:\.\d+)?)", re.IGNORECASE)
"""As Siemens writes it: XYZ Gauss5.00, XYZG=7.00 or Gauss,0.00mm."""


def read_protocol(dataset: Dataset) -> dict[str, Any]:
    """No number depends on these, so a damaged attribute only leaves its keys out."""
    found: dict[str, Any] = {}
    for part in (_scanner, _tracer, _reconstruction, _filter):
        with suppress(DamagedAttributeError):
            found |= {key: value for key, value in part(dataset).items() if value}
    return found


def _scanner(dataset: Dataset) -> dict[str, Any]:
    kinds = words(dataset, "SeriesType") or words(dataset, "ImageType")[2:3]
    attenuation = text(dataset, "AttenuationCorrectionMethod") or text(dataset, "AttenuationCorrectionSource")
    return {
        "Manufacturer": text(dataset, "Manufacturer"),
        "ManufacturersModelName": text(dataset, "ManufacturerModelName"),
        "AcquisitionMode": kinds[0].lower().replace("_", " ") if kinds else "",
        "AttenuationCorrection": attenuation,
    }


def _tracer(dataset: Dataset) -> dict[str, Any]:
    drug = first_item(dataset, "RadiopharmaceuticalInformationSequence")
    coded = text(first_item(drug, "RadiopharmaceuticalCodeSequence"), "CodeMeaning")
    start, stop = (moment("", text(drug, f"Radiopharmaceutical{end}Time")) for end in ("Start", "Stop"))
    molar = number(drug, "RadiopharmaceuticalSpecificActivity")  # in spite of its name, per amount and not per mass
    return {
        "TracerName": text(drug, "Radiopharmaceutical").strip() or coded or private_text(dataset, _GE_TRACER, _GE),
        "ModeOfAdministration": "bolus" if start and stop and 0 <= time_of_day_apart(stop, start) <= _BOLUS_S else "",
        "MolarActivity": molar,
        "MolarActivityUnits": "Bq/umol" if molar else "",
    }


def _reconstruction(dataset: Dataset) -> dict[str, Any]:
    shared = first_item(dataset, "SharedFunctionalGroupsSequence")
    holder = (
        shared if "PETReconstructionSequence" in shared else first_item(dataset, "PerFrameFunctionalGroupsSequence")
    )
    enhanced, method = first_item(holder, "PETReconstructionSequence"), text(dataset, "ReconstructionMethod")
    written = re.search(r"(\d+)i[ ,]?(\d+)s", f"{method} {text(dataset, 'ConvolutionKernel')}")
    counts = {
        "iterations": number(enhanced, "NumberOfIterations")
        or (written[1] if written else _ge(dataset, _GE_ITERATIONS)),
        "subsets": number(enhanced, "NumberOfSubsets") or (written[2] if written else _ge(dataset, _GE_SUBSETS)),
    }
    known = {label: int(count) for label, count in counts.items() if count}
    return {
        "ReconMethodName": method or text(enhanced, "ReconstructionAlgorithm"),
        "ReconMethodParameterLabels": list(known),
        "ReconMethodParameterUnits": ["none"] * len(known),
        "ReconMethodParameterValues": list(known.values()),
    }


def _filter(dataset: Dataset) -> dict[str, Any]:
    kernel, is_filtered = text(dataset, "ConvolutionKernel"), _ge(dataset, _GE_IS_FILTERED)
    if gaussian := _GAUSSIAN.search(kernel):
        size = float(gaussian[1])
    elif is_filtered is not None:
        size = is_filtered and (_ge(dataset, _GE_FILTER_MM) or 0)
    elif "\\" in kernel:  # a list of the reconstruction's settings
        return {}
    else:
        return {"ReconFilterType": "none" if re.search(r"all.?pass|^none$", kernel, re.IGNORECASE) else kernel}
    return {"ReconFilterType": "Gaussian" if size else "none", "ReconFilterSize": size}


def _ge(dataset: Dataset, tag: int) -> float | None:
    value = private(dataset, tag, _GE)
    return round(float(value), 4) if isinstance(value, int | float) and 0 <= value < 1e4 else None
