"""How many voxels and curves have each status."""

from collections.abc import Mapping, Sequence

import numpy as np

from tracermap.imaging.grid import Array
from tracermap.imaging.tables.write import Row
from tracermap.imaging.voxels import Voxels
from tracermap.kinetics.core.status import Status
from tracermap.pipelines.results.maps import Map
from tracermap.pipelines.results.record import Record

StatusCounts = dict[str, dict[str, int]]
"""For "voxels", "regions" or "curves", the number with each status, by its text."""

MOST_CHARTS = 120
_USUAL_SHARE, _USUAL_WITHOUT_SIGNAL = 0.1, 0.5
"""Of the voxels. The rim of any automatic mask has no signal."""


def status_columns(code: int) -> Row:
    return {"status": int(code), "status_text": Status(code).text}


def count_statuses(layers: Mapping[str, Map], what: str, table: Sequence[Row], record: Record) -> StatusCounts:
    """Of the voxels, where there are maps, and of the table's rows, which are `what`."""
    of_voxels = _count_voxels(layers["status"].voxels, record) if "status" in layers else {}
    return of_voxels | _noted(what, np.bincount([row["status"] for row in table], minlength=2), 0.0, record)


def rows_to_draw(table: Sequence[Row]) -> list[int]:
    """All of them or, of very many, those with a status first."""
    rows = list(range(len(table)))
    return rows if len(rows) <= MOST_CHARTS else sorted(rows, key=lambda row: not table[row]["status"])[:MOST_CHARTS]


def _count_voxels(status: Voxels, record: Record) -> StatusCounts:
    parts = [np.bincount(values.astype(np.uint8).ravel(), minlength=max(Status) + 1) for *_, values in status.pieces()]
    counts = np.sum(parts, axis=0)
    usual = np.where(np.arange(len(counts)) == Status.NO_SIGNAL, _USUAL_WITHOUT_SIGNAL, _USUAL_SHARE)
    return _noted("voxels", counts, usual, record)


def _noted(what: str, counts: Array, usual_share: Array | float, record: Record) -> StatusCounts:
    """Record the counts, and warn of a status that more than the usual share have."""
    named = {Status(code).text: int(count) for code, count in enumerate(counts) if count}
    record.note(**{f"{what}_by_status": named})
    tried = counts.sum() - counts[Status.OUTSIDE_MASK]
    for code in np.flatnonzero(counts > usual_share * tried).tolist():
        if code > Status.OUTSIDE_MASK:
            record.warn(f"{counts[code]} of {tried} {what} have status {code}: {Status(code).text}.")
    return {what: named}
