"""All of a series' times on one clock, the scanner's. PS3.3 C.12.1.1.8 and PS3.5 6.2 give the rules.

A date-time may end in its own offset from UTC. Every other time is in the file's zone, TimezoneOffsetFromUTC.
"""

from datetime import datetime, timedelta

from pydicom import Dataset

from tracermap.imaging.dates import on_clock, time_of_day_apart
from tracermap.imaging.dicom.attributes import first_item, moment, raw, stamp, text, utc_offset
from tracermap.imaging.dicom.planes import Plane

_HALF_DAY = timedelta(hours=12)
_ZONE_STEP_S, _ROUNDING_S = 1800, 60


def series_time(dataset: Dataset) -> datetime | None:
    return moment(text(dataset, "SeriesDate"), text(dataset, "SeriesTime"))


def scanner_zone(planes: list[Plane], dataset: Dataset) -> timedelta | None:
    """The offset of the scanner's clock from UTC, if anything in the file tells it."""
    if (stated := utc_offset(text(dataset, "TimezoneOffsetFromUTC"))) is not None:
        return stated
    drug = first_item(dataset, "RadiopharmaceuticalInformationSequence")
    acquired, injected = (
        stamp(raw(dataset, "AcquisitionDateTime")),
        stamp(raw(drug, "RadiopharmaceuticalStartDateTime")),
    )
    by_injection = _zone_of_pair(injected, text(drug, "RadiopharmaceuticalStartTime"))
    own = injected.utcoffset() if injected else None
    # The injection's own offset comes last, since the clocks may have changed between it and the scan.
    zones = (
        _zone_of_pair(acquired, text(dataset, "AcquisitionTime")),
        by_injection if by_injection != own else None,
        planes[0].acquired.utcoffset() if planes[0].acquired else None,
        own,
    )
    return next((zone for zone in zones if zone is not None), None)


def unrelated_clocks(planes: list[Plane], dataset: Dataset) -> str:
    """The problem, if only one of injection and scan is in UTC and nothing shows that the scanner's clock is too."""
    drug = first_item(dataset, "RadiopharmaceuticalInformationSequence")
    injected, acquired = stamp(raw(drug, "RadiopharmaceuticalStartDateTime")), planes[0].acquired
    clock = text(drug, "RadiopharmaceuticalStartTime")
    if acquired is None or not (injected or clock) or text(dataset, "TimezoneOffsetFromUTC"):
        return ""
    pairs = [(injected, clock), (stamp(raw(dataset, "AcquisitionDateTime")), text(dataset, "AcquisitionTime"))]
    offsets = {injected.utcoffset() if injected else None, acquired.utcoffset()}
    if offsets != {None, timedelta()} or any(_zone_of_pair(*pair) is not None for pair in pairs):
        return ""
    if acquired.tzinfo is None:
        return "its injection is in UTC, and the scan by a clock whose zone it does not state"
    if (series := series_time(dataset)) and abs(time_of_day_apart(series, acquired)) < _ZONE_STEP_S / 2:
        return ""
    return "the scan is in UTC and its injection by an unknown clock, so that must be given with its offset from UTC"


def _zone_of_pair(dated: datetime | None, local_time: str) -> timedelta | None:
    """One moment that is written both with an offset and as a plain time of day shows the local zone."""
    if dated is None or (offset := dated.utcoffset()) is None or (local := moment("", local_time)) is None:
        return None
    apart = time_of_day_apart(local, dated)
    shift = _ZONE_STEP_S * round(apart / _ZONE_STEP_S)
    return offset + timedelta(seconds=shift) if abs(apart - shift) < _ROUNDING_S else None


def on_scanner_clock(planes: list[Plane], dataset: Dataset, zone: timedelta | None) -> list[Plane]:
    planes = [
        plane._replace(acquired=on_clock(plane.acquired, zone)) if plane.acquired and plane.acquired.tzinfo else plane
        for plane in planes
    ]
    return _unwrap_midnight(planes, dataset)


def _unwrap_midnight(planes: list[Plane], dataset: Dataset) -> list[Plane]:
    """Some scanners keep the date, or give none, when a scan runs past midnight."""
    times = [plane.acquired for plane in planes if plane.acquired]
    if not times or len({time.date() for time in times}) > 1:
        return planes
    latest = max(times)
    if not planes[0].header.text("AcquisitionDate") and (series := series_time(dataset)):
        latest = max(latest, series) if series.date() == latest.date() else latest
    return [
        plane._replace(acquired=plane.acquired + timedelta(days=1))
        if plane.acquired and latest - plane.acquired > _HALF_DAY
        else plane
        for plane in planes
    ]
