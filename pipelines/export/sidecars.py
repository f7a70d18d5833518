"""The sidecar that `convert` and `tacs` write: all that BIDS requires and the source holds."""

from typing import Any

from tracermap.imaging.series import SUV, Patient, Series
from tracermap.imaging.sidecar import Sidecar, blood_clock, describe_timeline
from tracermap.version import __version__

_PASSED_ON = """
    Manufacturer ManufacturersModelName TracerName InjectedMass InjectedMassUnits SpecificRadioactivity
    SpecificRadioactivityUnits MolarActivity MolarActivityUnits ModeOfAdministration InfusionRadioactivity InfusionStart
    InfusionSpeed InfusionSpeedUnits InjectedVolume AcquisitionMode ReconMethodName ReconMethodParameterLabels
    ReconMethodParameterUnits ReconMethodParameterValues ReconFilterType ReconFilterSize AttenuationCorrection
"""
_UNKNOWN = dict.fromkeys(
    ("InjectedMass", "InjectedMassUnits", "SpecificRadioactivity", "SpecificRadioactivityUnits"), "n/a"
)
"""BIDS requires these and allows them to be unknown. No scanner's header has them."""


def sidecar_of(series: Series, zero: float | None = None) -> Sidecar:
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
    stated = {"TracerName": series.tracer or None} | series.sidecar | series.protocol
    kept = {key: stated[key] for key in _PASSED_ON.split() if _is_fit(stated.get(key), series.patient)}
    if isinstance(kept.get("InfusionStart"), int | float) and "InjectionStart" in sidecar:
        kept["InfusionStart"] += sidecar["InjectionStart"] - (
            series.timeline.injection or 0
        )  # time zero may have moved
    return sidecar | _UNKNOWN | kept | {"ConversionSoftware": "tracermap", "ConversionSoftwareVersion": __version__}


def _is_fit(value: Any, patient: Patient) -> bool:
    """Operators type some of these. Text with any part of the patient's name or ID in it is left out whole."""
    return value not in (None, "") and patient.redact(str(value)) == str(value)
