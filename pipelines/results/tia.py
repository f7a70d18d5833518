"""What `tia` returns."""

from dataclasses import dataclass, field
from typing import ClassVar

import numpy as np

from tracermap.imaging.grid import Array, Grid
from tracermap.imaging.regions import Region
from tracermap.imaging.registration.transforms import Deformation, StoredTransform
from tracermap.imaging.tables.write import Row
from tracermap.kinetics.core.contract import Quantity
from tracermap.kinetics.core.status import Status
from tracermap.pipelines.results.base import Result
from tracermap.pipelines.results.maps import View
from tracermap.pipelines.results.preview import Preview

TIA = Quantity("tia", "MBq*h/mL", "TIA")


@dataclass(frozen=True)
class Readings:
    """One curve as it was measured."""

    hours: list[float]
    values: list[float]
    units: str
    as_read: list[float] = field(default_factory=list)
    """For a table, the same readings in its own units, net of background and with opposite views combined."""
    read_units: str = ""
    dates: list[str] = field(default_factory=list)
    """Such as 2024-03-04T10:30, where the sheet or the user gave a date."""
    kind: str = "organ"
    """What it was fitted as: organ, blood, whole-body, or relative for a whole body scaled to its first reading."""


@dataclass(frozen=True)
class CurvePlot:
    """One curve's fit, beside those of other methods."""

    row: int
    hours: Array
    predicted: Array
    others: dict[str, Array]
    """Other methods' curves, at the same hours."""
    integrals: dict[str, float | None]
    """By each method that was compared, in the readings' units times hours."""


@dataclass(frozen=True)
class PlacedScan:
    """Where a scan lies against the first, and what it held."""

    hours: float
    given_as: int
    """Its place on the command line, from 1."""
    grid: Grid
    frame_key: str | None
    """Tells frames of reference apart without their UID, which leads back to the patient."""
    transform: StoredTransform
    activity_mbq: float
    moved_mm: float
    correlation: float | None
    deformation: Deformation | None = None
    """How its organs have moved beyond that transform."""

    @property
    def row(self) -> Row:
        measured = {"time_h": self.hours, "activity_mbq": self.activity_mbq}
        furthest = np.linalg.norm(self.deformation.shifts.astype(float), axis=-1).max() if self.deformation else 0
        moves = {"moved_mm": self.moved_mm, "organs_moved_mm": float(furthest)}
        return measured | moves | {"correlation": self.correlation, "given_as": self.given_as}

    @property
    def placement(self) -> Row:
        """Its registration, as `run.json` has it."""
        geometry = {"shape": list(self.grid.shape), "affine": self.grid.affine.tolist(), "transform": self.transform}
        return {"hours": self.hours, "given_as": self.given_as, "frame": self.frame_key, **geometry}


@dataclass(frozen=True)
class CoarseScans:
    """The registered scans in fractions of the injection per mL, and after them the TIAc, at little detail."""

    grid: Grid
    values: Array
    """(scans + 1, z, y, x), each volume over its own one of `scales`."""
    scales: list[float]


@dataclass(frozen=True)
class TiaImageDetails:
    injected_mbq: float
    scans: list[PlacedScan]
    """In the order of time. The maps lie on the first one's grid."""
    view: View
    regions: list[Region]
    """Those that the user gave, on that grid."""
    has_own_mask: bool
    preview: Preview | None = None
    kinetics: CoarseScans | None = None
    """For `--previous` in a later cycle. One scan has none."""


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class TiaResult(Result):
    """The result of `tia`. A folder from release 0.1.0 lacks the readings, the plots and the regions.

    Attributes
    ----------
    maps : dict of str to nibabel.Nifti1Image
        Each map by name. A table has none.
    table : list of dict
        The rows of ``regions.tsv``, with the parameters of each fitted curve.
    tables : dict of str to list of dict
        The further tables, such as ``"curves"``.
    warnings : list of str
        What needs attention.
    method : str
        The name of the method.
    title : str
        Its name in words.
    nuclide : str or None
        Such as ``"Lu-177"``. It is None for a half-life that is no known nuclide's. With ``predict``, it is
        the nuclide that was predicted.
    readings : list of Readings
        The `hours`, `values` and `units` of each row's curve. A table's are also there `as_read`, in `read_units`,
        with their `dates`.
    release_limit : tuple of float and str, or None
        The limit that ``release_h`` refers to, in MBq, uSv/h or cps.
    plots : list of CurvePlot
        The curves that the report draws, each beside the fits of other methods.
    image : TiaImageDetails or None
        For scans, `injected_mbq`, the `regions`, and the `scans` with their registration.
    """

    command: ClassVar[str] = "tia"

    method: str
    title: str
    nuclide: str | None
    readings: list[Readings] = field(default_factory=list)
    release_limit: tuple[float, str] | None = None
    plots: list[CurvePlot] = field(default_factory=list)
    image: TiaImageDetails | None = None

    @property
    def headline(self) -> list[str]:
        """Each scan's time and activity."""
        return [
            f"Scan {number} at {scan.hours:.2f} h: {scan.activity_mbq:.1f} MBq in the field of view"
            for number, scan in enumerate(self.image.scans if self.image else [], start=1)
        ]


def unknown_voxels(status: Array, has_own_mask: bool) -> Array:
    """Voxels whose TIA is not known. Without signal, or outside the automatic mask, it is next to nothing."""
    empty = {Status.NO_SIGNAL} if has_own_mask else {Status.NO_SIGNAL, Status.OUTSIDE_MASK}
    return np.isin(status, [code for code in Status if not code.has_value and code not in empty])
