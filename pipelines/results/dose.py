"""What `dose` returns."""

from dataclasses import dataclass, field, replace
from typing import ClassVar, Self

from tracermap.imaging.regions import Region
from tracermap.kinetics.core.contract import Quantity
from tracermap.pipelines.results.base import Result
from tracermap.pipelines.results.maps import Preview, View

DOSE = Quantity("dose", "Gy", "Absorbed dose")


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class DoseResult(Result):
    """The result of `dose`. A folder from release 0.1.0 lacks the regions.

    Attributes
    ----------
    maps : dict of str to nibabel.Nifti1Image
        The dose in Gy and, if the TIA has one, its standard deviation.
    table : list of dict
        The rows of ``regions.tsv``.
    tables : dict of str to list of dict
        ``"dvh"`` has the dose-volume histograms.
    warnings : list of str
        What needs attention.
    method : {"local", "kernel"}
        How the energy was deposited.
    nuclide : str or None
        Such as ``"Lu-177"``.
    injected_mbq : float
        The injected activity.
    regions : list of Region
        The regions of the table.
    """

    command: ClassVar[str] = "dose"

    method: str
    nuclide: str | None
    injected_mbq: float
    view: View
    regions: list[Region] = field(default_factory=list)
    tia: Preview | None = None

    @property
    def headline(self) -> list[str]:
        """What the dose leaves out."""
        return ["Local deposition: the dose from photons is left out."] if self.method == "local" else []

    def _anonymous(self) -> Self:
        return replace(self, regions=self._anonymous_regions(self.regions))
