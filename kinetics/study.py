"""What all curves of a PET study share, and the base of the models that are prepared from it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, TypeVar

import numpy as np

from tracermap.kinetics.blood import BloodInput
from tracermap.kinetics.curve import Curve
from tracermap.kinetics.frames import Frames
from tracermap.kinetics.model import Array, Block, Model, Quantity

Design = TypeVar("Design")

DV = Quantity("dv", "mL/cm^3", "DV")
DVR = Quantity("dvr", "1", "DVR")
K1 = Quantity("k1", "mL/cm^3/min", "K1")
K2 = Quantity("k2", "1/min", "k2")

GUO = (
    "Guo H, Renaut RA, Chen K, Reiman EM. Model error correction for linear methods of reversible radioligand binding "
    "measurements in PET studies."
)


@dataclass(frozen=True)
class Study:
    sample: list[Block[Frames]]
    """A table's curves, or patches from all over an image."""
    blood: BloodInput | None = None
    """As it arrives in the tissue, that is with the delay applied."""
    reference: Block[Frames] | None = None
    blood_volume: float = 0.0
    t_star: float | None = None
    k2_ref: float | None = None
    """None leaves t* and k2' to the model. An infinite k2' drops its term."""

    @cached_property
    def input(self) -> Curve:
        """Parent plasma where there is blood, and otherwise the reference region."""
        if self.blood is not None:
            return self.blood.plasma
        assert self.reference is not None
        self.reference.timing.require(4)
        self.reference.timing.require_early_start()
        return Curve.with_means(self.reference.timing, self.reference.curves[:, 0])

    @property
    def target(self) -> Quantity:
        return DVR if self.blood is None else DV

    @cached_property
    def brightest(self) -> Block[Frames]:
        return brightest(self.sample)

    @cached_property
    def typical(self) -> Block[Frames]:
        """A few curves of little noise that span the study: a table's own, or means of like voxels."""
        return typical_curves(self.brightest)

    @cached_property
    def mean_curve(self) -> Curve:
        return Curve(self.typical.timing.mid, self.typical.curves.mean(axis=1))

    def vascular(self, frames: Frames) -> Array:
        """What blood in the tissue adds to each frame."""
        return np.zeros(len(frames)) if self.blood is None else self.blood_volume * self.blood.whole_blood.means(frames)

    def blood_remover(self, frames: Frames) -> Callable[[Array], Array]:
        """From measured curves to the tissue's: measured = (1 - vB) tissue + vB blood."""
        if self.blood is None or not self.blood_volume:
            return lambda curves: curves
        vascular, scale = self.vascular(frames)[:, None], 1 / (1 - self.blood_volume)
        return lambda curves: (curves - vascular.astype(curves.dtype)) * curves.dtype.type(scale)

    def tissue(self, block: Block[Frames]) -> Array:
        return self.blood_remover(block.timing)(block.curves)

    def measured(self, tissue: Array, frames: Frames) -> Array:
        return tissue if self.blood is None else tissue * (1 - self.blood_volume) + self.vascular(frames)[:, None]

    def level(self, frames: Frames) -> Array:
        """The study's mean curve at these frames, which sets their noise."""
        return np.asarray(np.interp(frames.mid, self.mean_curve.time, self.mean_curve.value))


def brightest(sample: list[Block[Frames]]) -> Block[Frames]:
    return max(sample, key=lambda block: float(block.curves[-1].sum()))


def typical_curves(block: Block[Frames]) -> Block[Frames]:
    # Area hardly depends on any one frame's noise, so ranking by it leaves the means unbiased.
    return _group_means(block, block.timing.duration @ block.curves, 4)


def shape_groups(block: Block[Frames]) -> Block[Frames]:
    """Means of curves that retain the tracer alike. Half of the frames rank them, so the other half stays unbiased."""
    frames = block.timing
    used = frames.duration * (np.arange(len(frames)) % 2)
    late = frames.mid > (frames.start[0] + frames.end[-1]) / 3
    return _group_means(block, (used * late) @ block.curves / (np.abs(used @ block.curves) + 1e-30), 8)


def _group_means(block: Block[Frames], rank: Array, count: int) -> Block[Frames]:
    area = block.timing.duration @ block.curves
    if block.layout is None and len(area) <= 16:
        return Block(block.curves[:, area > 0] if np.any(area > 0) else block.curves, block.timing)
    ranked = np.argsort(rank)
    ranked = ranked[area[ranked] >= min(0.5 * np.quantile(area, 0.9), area.max())]  # the dim are background and rim
    groups = np.array_split(ranked, min(count, len(ranked)))
    means = [block.curves[:, group].mean(axis=1, dtype=float) for group in groups]
    return Block(np.column_stack(means), block.timing)


class PetModel(Model[Frames]):
    needs: ClassVar[tuple[str, ...]] = ("blood", "reference")
    """The inputs that it can work from, the preferred one first."""
    corrects_blood: ClassVar[bool] = False
    """Whether delay and blood volume are estimated by default. The graphical methods run as published, without."""
    straight_aif: ClassVar[bool] = False
    """Whether a finished input is joined by straight lines, so that results compare with other software's."""
    bids_name: ClassVar[str]

    def __init__(self, study: Study) -> None:
        self.study = study
        self.estimated = {}
        self._designs: dict[Frames, Any] = {}

    def design(self, frames: Frames, build: Callable[[Frames], Design]) -> Design:
        """What `build` derives from a timing, kept because most images have only one."""
        if (design := self._designs.get(frames)) is None:
            if len(self._designs) > 16:
                self._designs.clear()
            design = self._designs[frames] = build(frames)
        return design

    def __getstate__(self) -> dict[str, Any]:
        # Workers on a cluster need what was derived from the sample, not the sample.
        return {**self.__dict__, "study": replace(self.study, sample=[self.study.typical])}
