"""What `dose` returns."""

from dataclasses import dataclass, field
from typing import ClassVar

from tracermap.imaging.regions import Region
from tracermap.kinetics.core.contract import Quantity
from tracermap.pipelines.results.base import Result
from tracermap.pipelines.results.maps import View
from tracermap.pipelines.results.preview import Preview

DOSE = Quantity("dose", "Gy", "Absorbed dose")
WEIGHTED_DOSE = Quantity("dose", "Gy", "RBE-weighted dose")
BED = Quantity("bed", "Gy{BED}", "Biologically effective dose")


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class DoseResult(Result):
    """The result of `dose`. A folder from release 0.1.0 lacks the regions.

    Attributes
    ----------
    maps : dict of str to nibabel.Nifti1Image
        The dose in Gy, its standard deviation and, if it was asked for, the BED. A table has none.
    table : list of dict
        The rows of ``regions.tsv``.
    tables : dict of str to list of dict
        ``"dvh"`` has the dose-volume histograms.
    warnings : list of str
        What needs attention.
    method : {"monte-carlo", "local", "kernel"}
        How the energy was deposited.
    nuclide : str or None
        Such as ``"Lu-177"``, or ``"Lu-177 and Y-90"`` for cycles that differ.
    injected_mbq : float or None
        The injected activity of all cycles, where it is known and of one nuclide.
    rbe : float
        The weight of the alpha particles' part in every dose but ``unweighted_dose_gy``.
    assumptions : list of str
        What the figures rest on, and what they leave out.
    regions : list of Region
        The regions of the table.
    """

    command: ClassVar[str] = "dose"

    method: str
    nuclide: str | None
    injected_mbq: float | None
    rbe: float = 1.0
    view: View | None = None
    assumptions: list[str] = field(default_factory=list)
    regions: list[Region] = field(default_factory=list)
    preview: Preview | None = None

    @property
    def headline(self) -> list[str]:
        """What the dose assumes or leaves out, and the greatest activity within all limits."""
        lines = ["Local deposition: the dose from photons is left out."] if self.method == "local" else []
        lines += self.assumptions
        for column, basis in (("max_activity_gbq", ""), ("max_activity_pvc_gbq", " after partial-volume correction")):
            if limited := [(row[column], row["region"]) for row in self.table if row.get(column, 0) > 0]:
                gbq, region = min(limited)
                lines.append(f"The greatest activity within the limits{basis} is {gbq:.3g} GBq, set by {region}.")
        return lines
