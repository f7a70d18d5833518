"""`group --compare`: two sessions of the same people, as test and retest and as baseline and blocked."""

import re
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np

from tracermap.imaging.errors import InputError
from tracermap.imaging.regions import Region, choose
from tracermap.imaging.sidecar import entities
from tracermap.imaging.tables.account import listed
from tracermap.imaging.tables.write import Row
from tracermap.kinetics.sessions import lassen, occupancy_by_reference, repeatability
from tracermap.pipelines.results.record import Record

FILES = {"retest": "group_retest.tsv", "occupancy": "group_occupancy.tsv", "points": "group_lassen.tsv"}
_PET_MEASURES = ("VT", "VTfP", "DVR", "BPND", "Ki", "MRglu", "SUVR")
_MEASURES = (*_PET_MEASURES, *(f"{name}_pvc" for name in _PET_MEASURES), "tiac_h", "mean_dose_gy")
_NOT_BRAIN = re.compile(r"csf|ventricle|lat-vent|choroid|aircavity|skull|extracerebral|vessel|chiasm", re.IGNORECASE)
"""The Lassen plot needs one VND in all its regions."""
_FEWEST_REGIONS = 3
_CITATION = "Cunningham VJ, Rabiner EA, Slifstein M, Laruelle M, Gunn RN. J Cereb Blood Flow Metab 2010;30:46-50."


@dataclass(frozen=True)
class Comparison:
    sessions: tuple[str, str]
    retest: list[Row]
    """For each region and measure."""
    occupancy: list[Row]
    """For each person. The Lassen line is `occupancy` times the baseline, plus `intercept`."""
    points: list[Row]
    """Of each person's Lassen plot: `baseline` and `fall`, for each region that was used."""


@dataclass(frozen=True)
class _Pair:
    participant: str
    method: str
    tracer: str | None
    rows: list[tuple[Row, Row]]
    """Each region's, in the two sessions."""
    input_sd: float

    def valued(self, measure: str) -> list[tuple[str, float, float]]:
        values = [(first["region"], first.get(measure), second.get(measure)) for first, second in self.rows]
        return [(name, a, b) for name, a, b in values if a is not None and b is not None and np.isfinite(a + b)]


def compare(
    table: list[Row],
    sessions: tuple[str, str],
    regions: str | None,
    input_sd: Mapping[tuple[str, str], float],
    record: Record,
) -> Comparison:
    """`regions` chooses those of the Lassen plots. `input_sd` is the relative noise of each run's blood, by method."""
    pairs = _pairs(table, sessions, input_sd, record)
    names = list(dict.fromkeys(first["region"] for pair in pairs for first, _ in pair.rows))
    if regions is None:
        used = {name for name in names if not _NOT_BRAIN.search(name)}
    else:
        used = {each.name for each in choose([Region(n, -1, (), np.empty(0)) for n in names], regions, "the group")}
    with np.errstate(all="ignore"):
        retest, (occupancy, points) = _retest_rows(pairs), _occupancy_rows(pairs, used)
    record.step(
        f"Sessions {sessions[0]} and {sessions[1]} were compared. Variability is the mean absolute difference over "
        "the mean of the two, and the ICC is one-way."
    )
    if occupancy:
        which = "the chosen regions" if regions else "all regions but those of CSF, vessels and the rest of the head"
        record.step(
            f"Occupancy is the slope of each person's Lassen plot, by unweighted least squares over {which}.", _CITATION
        )
    elif regions is not None:
        record.ignore("lassen_regions", f"Fewer than {_FEWEST_REGIONS} of these regions have a VT or DVR")
    return Comparison(sessions, retest, occupancy, points)


def _pairs(
    table: list[Row], sessions: tuple[str, str], input_sd: Mapping[tuple[str, str], float], record: Record
) -> list[_Pair]:
    present = sorted({str(row["session"]) for row in table if row["session"]})
    if unknown := [session for session in sessions if session not in present]:
        choices = f"Choose two of: {', '.join(present)}." if present else "The runs have no sessions."
        raise InputError("--compare", f"no run with a result is of session {unknown[0]!r}. {choices}")
    scans: dict[tuple[str, str, str | None], dict[str, list[Row]]] = defaultdict(lambda: {s: [] for s in sessions})
    for row in table:
        if row["session"] in sessions:
            tracer = entities(Path(row["run"])).get("trc")
            scans[row["participant_id"], row["method"], tracer][row["session"]].append(row)
    pairs, single, repeated = [], list[str](), list[str]()
    for (participant, method, tracer), own in scans.items():
        by_region = [{row["region"]: row for row in rows} for rows in own.values()]
        if not all(by_region):
            single.append(participant)
        elif any(len(found) < len(rows) for found, rows in zip(by_region, own.values(), strict=True)):
            repeated.append(participant)
        else:
            rows = [(row, by_region[1][name]) for name, row in by_region[0].items() if name in by_region[1]]
            noise = np.linalg.norm([input_sd.get((each[0]["run"], method), 0.0) for each in own.values()])
            pairs.append(_Pair(participant, method, tracer, rows, float(noise)))
    for people, cause in ((single, "only one of the two sessions"), (repeated, "several results in one session")):
        if people:
            record.warn(f"Left out of the comparison, with {cause}: {listed(list(dict.fromkeys(people)))}.")
    if not pairs:
        raise InputError(
            "--compare",
            f"no participant has one result in each of {' and '.join(sessions)}, by the same method and tracer. Check "
            "the sessions, and --participant-label.",
        )
    return pairs


def _retest_rows(pairs: list[_Pair]) -> list[Row]:
    values = defaultdict(list)
    for measure in _MEASURES:
        for pair in pairs:
            for region, first, second in pair.valued(measure):
                values[region, pair.method, pair.tracer, measure].append((first, second))
    return [
        {"region": region, **_kind(method, tracer, measure, pairs), "participants": len(own)}
        | asdict(repeatability(*np.transpose(own)))
        for (region, method, tracer, measure), own in values.items()
    ]


def _occupancy_rows(pairs: list[_Pair], used: set[str]) -> tuple[list[Row], list[Row]]:
    rows, points = list[Row](), list[Row]()
    for pair in pairs:
        for measure in ["VT", "VT_pvc"] if pair.valued("VT") else ["DVR", "DVR_pvc"]:
            valued = [each for each in pair.valued(measure) if each[0] in used]
            baseline, blocked = np.array([each[1:] for each in valued]).reshape(-1, 2).T
            if len(np.unique(baseline)) < _FEWEST_REGIONS:
                continue
            is_ratio = measure.startswith("DVR")
            found = occupancy_by_reference(baseline, blocked) if is_ratio else lassen(baseline, blocked, pair.input_sd)
            who = {"participant_id": pair.participant, **_kind(pair.method, pair.tracer, measure, pairs)}
            rows.append(who | {"regions": len(valued)} | asdict(found))
            points += [who | {"region": name, "baseline": a, "fall": a - b} for name, a, b in valued]
    return rows, points


def _kind(method: str, tracer: str | None, measure: str, pairs: list[_Pair]) -> Row:
    has_tracers = any(pair.tracer for pair in pairs)
    return {"method": method, **({"tracer": tracer} if has_tracers else {}), "measure": measure}
