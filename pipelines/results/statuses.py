"""How many voxels and curves have each status."""

from collections.abc import Mapping, Sequence

import numpy as np

from tracermap.imaging.grid import Array
from tracermap.imaging.tables.write import Row
from tracermap.imaging.voxels import Voxels
from tracermap.kinetics.core.status import Status
from tracermap.pipelines.results.checks import STATUSES, checking
from tracermap.pipelines.results.maps import Map
from tracermap.pipelines.results.record import Record

StatusCounts = dict[str, dict[str, int]]
"""For "voxels", "regions" or "curves", the number with each status, by its text."""

MOST_CHARTS = 120
_USUAL_SHARE, _USUAL_WITHOUT_SIGNAL = 0.1, 0.5
"""Of the voxels. The rim of any automatic mask has no signal."""
_MANY_ROWS, _FEW_ROWS = 0.25, 1


def status_columns(code: int) -> Row:
    return {"status": int(code), "status_text": Status(code).text}


def count_statuses(
    layers: Mapping[str, Map],
    what: str,
    table: Sequence[Row],
    record: Record,
    *,
    organ_shares: Array | None = None,
    minor_rows: Array | None = None,
) -> StatusCounts:
    """Of the voxels, where there are maps, and of the table's rows, which are `what`.

    A status gets a warning if over a tenth of the voxels have it, or any row. `organ_shares` replaces each status's
    share of the voxels, and `minor_rows` marks the rows that need none unless they are many.
    """
    of_voxels = _count_voxels(layers["status"].voxels, organ_shares, record) if "status" in layers else {}
    codes = np.array([row["status"] for row in table], int)
    counts = np.bincount(codes, minlength=max(Status) + 1)
    major = np.bincount(codes if minor_rows is None else codes[~minor_rows], minlength=len(counts))
    return of_voxels | _noted(what, counts, (major > 0) | (counts > max(_MANY_ROWS * len(codes), _FEW_ROWS)), record)


def rows_to_draw(table: Sequence[Row]) -> list[int]:
    """All of them or, of very many, those with a status first."""
    rows = list(range(len(table)))
    return rows if len(rows) <= MOST_CHARTS else sorted(rows, key=lambda row: not table[row]["status"])[:MOST_CHARTS]


def _count_voxels(status: Voxels, shares: Array | None, record: Record) -> StatusCounts:
    parts = [np.bincount(values.astype(np.uint8).ravel(), minlength=max(Status) + 1) for *_, values in status.pieces()]
    counts = np.sum(parts, axis=0)
    if shares is not None:
        return _noted("voxels", counts, shares > _USUAL_SHARE, record)
    usual = np.where(np.arange(len(counts)) == Status.NO_SIGNAL, _USUAL_WITHOUT_SIGNAL, _USUAL_SHARE)
    return _noted("voxels", counts, counts > usual * _tried(counts), record)


def _noted(what: str, counts: Array, needs_attention: Array, record: Record) -> StatusCounts:
    """Record the counts, and warn of the statuses that need attention."""
    named = {Status(code).text: int(count) for code, count in enumerate(counts) if count}
    record.note(**{f"{what}_by_status": named})
    with checking(record, STATUSES):
        for code in np.flatnonzero(needs_attention).tolist():
            if code > Status.OUTSIDE_MASK:
                record.warn(f"{counts[code]} of {_tried(counts)} {what} have status {code}: {Status(code).text}.")
    return {what: named}


def _tried(counts: Array) -> int:
    return int(counts.sum() - counts[Status.OUTSIDE_MASK])
