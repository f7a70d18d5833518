"""Algorithm 1's model on all frames, averaged over curve shapes whose weights are learned from the study.

`docs/methods.md` derives it. In short: C = φ₁E(α₁) + φ₂E(α₂) and DV = φ₁/α₁ + φ₂/α₂. A voxel's amplitude comes from its
own curve. Its shape comes from its curve pooled with like neighbours, weighed against the shapes of the whole study.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from tracermap.kinetics import reference_input
from tracermap.kinetics.curve_space import CurveSpace
from tracermap.kinetics.frames import Frames
from tracermap.kinetics.mixture import Cells, Posterior, Shapes
from tracermap.kinetics.model import Array, Block, Fit, ModelError, Status
from tracermap.kinetics.neighbours import Pooling, noise_structure, steps_for
from tracermap.kinetics.shape_prior import Part, learn_prior, model_mismatch, refined, responsibilities
from tracermap.kinetics.shapes import RATES, Boxes, Response, response, shape_curves
from tracermap.kinetics.study import GUO, K1, PetModel, Study

_FEWEST_FRAMES = 7
_SAMPLE = 3000
_VOLUME_SD, _DELAY_SD = 0.01, 1.5 / 60
"""How much blood volume and arrival time vary from place to place."""
_SHORT_SCAN = 25.0
"""A scan that ends sooner cannot rule out a slow component, so only curves that have all but settled get a value."""
_LEAST_SEEN = 1 / 3
"""Of DVR, by the end of the scan. Without blood, a slower tracer cannot be told from an irreversible one."""
_UNUSUAL_MISFIT, _POOR_MISFIT = 30.0, 80.0
_WIDEST_DOUBT = 0.5


@dataclass
class _Design:
    """One timing's coordinates, and its one-tissue curves with a DV of 1."""

    space: CurveSpace
    unit_curves: Array
    scan_end: float
    common: Cells | None = None
    every: Cells | None = None

    @cached_property
    def respond(self) -> Response:
        return response(self.space.signal @ self.unit_curves)

    def cells(self, boxes: Boxes) -> Cells:
        return boxes.cells(self.respond, self.scan_end)


class Pooled(PetModel):
    title = "Pooled Algorithm 1"
    summary = (
        "The two-tissue model behind Guo's Algorithm 1 was applied to all frames and averaged over curve shapes by "
        "likelihood, with the noise and the shapes' weights estimated from the study; in images, like neighbours "
        "informed a voxel's shape but not its amplitude."
    )
    citation = GUO
    bids_name = "PooledGuo"
    corrects_blood = True

    def __init__(self, study: Study) -> None:
        if study.blood is None and study.reference is not None:
            smooth = reference_input.denoised(study.reference.timing, study.reference.curves[:, 0])
            study = replace(study, reference=study.reference.having(smooth[:, None]))
        super().__init__(study)
        frames, layout = study.typical.timing, study.sample[0].layout
        frames.require(_FEWEST_FRAMES)
        self.outputs = (study.target, study.target.sd, *([K1] if study.blood else []))

        # Each estimate below changes the coordinates in which the next is made.
        self.reference, self.noise, self.model_error, self.pooling = reference_input.USUAL, np.inf, 0.0, None
        self.noise = self._pooled_noise()
        if layout is not None:
            self.pooling = self._pooling(layout.spacing_mm)
            self.halo = self.pooling.reach
        sample = self._measure_sample()
        if study.blood is None:
            self.reference = self._reference_shape(*max(sample, key=lambda part: len(part[1])))
            sample = self._measure_sample()
        # Partial volume and the grid of shapes make even an ideal study miss the model by this much.
        floor = 0.003 if study.blood else 0.005
        self.mismatch = model_mismatch(self._parts(sample), Boxes.broad(), image=layout is not None)
        self.model_error = float(np.sqrt(max(self.mismatch**2 - (1.4 * floor) ** 2, 0)))
        if self.model_error:
            sample = self._measure_sample()
            self.mismatch = model_mismatch(self._parts(sample), Boxes.broad(), image=layout is not None)
            self.mismatch += min(self.mismatch, 2 * self.model_error)
        if layout is not None or study.blood is None:
            self.mismatch = max(self.mismatch, 0.0022 if study.blood else floor)
        self.prior = learn_prior(
            self._parts(sample), frames.end[-1], max(self.mismatch, 0.002), self.model_error, image=layout is not None
        )
        self.estimated["model_error"] = round(self.model_error, 4)

    def fit(self, block: Block[Frames]) -> Fit:
        design = self.design(block.timing, self._design)
        own, pooled = self._measure(block)
        amplitude, fitted = own.coordinates[0], None
        amplitude_variance = own.variance / (amplitude**2 + 1e-30)
        silent = (amplitude <= 0) | (amplitude_variance > 0.25)
        if block.layout is None:
            posterior, shape = self._fit_curves(design, pooled)
            fitted = self.study.measured(shape * amplitude, block.timing)
        else:
            posterior = self._fit_voxels(design, pooled.select(np.flatnonzero(~silent))).spread(~silent)
        value = amplitude * np.exp(posterior.log_value)
        seen, k1, trapped = posterior.traits
        doubt = posterior.log_variance + self.reference.doubt**2
        if block.layout is not None:  # a voxel's own shape is not quite its neighbourhood's
            doubt += (0.02 + 0.085 * (1 - seen)) ** 2
        name = self.study.target.name
        values = {name: value, f"{name}_sd": value * np.sqrt(doubt + amplitude_variance)}
        if self.study.blood:
            values["k1"] = amplitude * k1
        fit = Fit.of(values, fitted).flag(silent, Status.NO_SIGNAL)
        too_short = seen < (0.9 if block.timing.end[-1] < _SHORT_SCAN else 0 if self.study.blood else _LEAST_SEEN)
        fit.flag(
            (trapped > (0.02 if self.prior.irreversible else 0.4)) | (doubt > _WIDEST_DOUBT**2) | too_short,
            Status.UNDETERMINED,
        )
        return fit.flag(posterior.misfit > _POOR_MISFIT, Status.POOR_FIT)

    def _fit_voxels(self, design: _Design, shapes: Shapes) -> Posterior:
        design.common = design.common or design.cells(self.prior.common)
        posterior = design.common.posterior(shapes, self.mismatch, self.prior.common.weight)
        unusual = np.flatnonzero(posterior.misfit > _UNUSUAL_MISFIT)
        if len(unusual):
            design.every = design.every or design.cells(self.prior.every)
            rare = design.every.posterior(shapes.select(unusual), self.mismatch, self.prior.every.weight)
            for name, values in vars(posterior).items():
                values[..., unusual] = getattr(rare, name)
        return posterior

    def _fit_curves(self, design: _Design, shapes: Shapes) -> tuple[Posterior, Array]:
        """The posterior, and its mean curves (frames, curves) at unit amplitude."""
        boxes = refined(self.prior.every, design.cells, shapes, 0.0 if self.mismatch < 0.003 else self.mismatch)
        cells, mismatch = design.cells(boxes), self.mismatch
        if len(boxes) > len(self.prior.every) and self.pooling is None and self.study.blood:
            mismatch = min(mismatch, model_mismatch([(lambda _: cells, shapes)], boxes))
        curves = shape_curves(boxes.centre, response(design.unit_curves))
        curves /= np.maximum(curves @ design.space.signal[0], 1e-12)[:, None]
        groups = [shapes.select(slice(first, first + 512)) for first in range(0, len(shapes), 512)]
        mean = np.hstack([curves.T @ responsibilities(cells, group, mismatch, boxes.weight) for group in groups])
        return cells.posterior(shapes, mismatch, boxes.weight), mean

    def _design(self, frames: Frames) -> _Design:
        study, level = self.study, self.study.level(frames)
        convolved = study.input.convolved(RATES, frames)
        if study.blood is None:
            unit = reference_input.unit_curves(
                study.input.means(frames), response(convolved), RATES, self.reference.shape
            )
            vessels = 4 * np.gradient(level, frames.mid) * np.exp(-frames.mid / 2)  # the bolus, seen in the upslope
        else:
            unit, vessels = convolved * RATES, study.blood.whole_blood.means(frames)
        later = np.interp(frames.mid - _DELAY_SD, np.r_[min(frames.start[0], 0), frames.mid], np.r_[0, level])
        local = np.column_stack([_VOLUME_SD * vessels, level - later])
        # Errors of the model and the input are a share of the curve that drifts smoothly in log time.
        age = np.log(np.maximum(frames.mid, 0) + 1)
        drift = np.exp(-((age[:, None] - np.arange(age[0] - 1, age[-1] + 1, 0.5)) ** 2))
        drift *= (0.5 * self.model_error * level / np.linalg.norm(drift, axis=1))[:, None]
        # Copies of the study's mean curve make it the first axis, so that amplitudes are measured best.
        examples = np.column_stack([unit[:, (RATES > 0.002) & (RATES < 1.5)], *[level] * 60])
        scale = 1 / np.sqrt(self.noise)
        space = CurveSpace.spanning(examples, frames.variance(level), local * scale, drift * scale)
        return _Design(space, unit, float(frames.end[-1]))

    def _pooled_noise(self) -> float:
        """The noise variance of a bright curve once it is pooled."""
        block = max(self.study.sample, key=lambda block: block.curves.shape[1])
        own, variance, _ = self._coordinates(self._design(block.timing), block)
        noise = np.median(variance[own[0] >= np.median(own[0])]) / (1 if block.layout is None else 10)
        # Without a floor, a noise-free image would discount all that blood volume and delay could explain.
        floor = 1e-4 if block.layout is None else 3e-3
        return float(max(noise, floor**2 * np.mean(self.study.mean_curve.value**2) + 1e-30))

    def _pooling(self, spacing_mm: tuple[float, float, float]) -> Pooling:
        fields = []
        for block in self.study.sample:
            assert block.layout is not None
            _, variance, noise = self._coordinates(self._design(block.timing), block)
            fields.append((noise / np.sqrt(variance + 1e-30), block.layout))
        return Pooling(steps_for(spacing_mm, 7.5), noise_structure(fields)[1], 0.04, 0.3)

    def _coordinates(self, design: _Design, block: Block[Frames]) -> tuple[Array, Array, Array]:
        without_blood = self.study.blood_remover(block.timing)
        return design.space.measure(block.curves, voxels=block.layout is not None, prepare=without_blood)

    def _measure(self, block: Block[Frames]) -> tuple[Shapes, Shapes]:
        """The curves to be fitted, each by itself and pooled with its neighbours."""
        own = Shapes(*self._coordinates(self.design(block.timing, self._design), block)[:2])
        if block.layout is None or self.pooling is None:
            return own, own
        return own.select(block.layout.wanted), Shapes(*self.pooling.pool(own.coordinates, own.variance, block.layout))

    def _measure_sample(self) -> list[tuple[Frames, Shapes]]:
        """Bright curves from all over the study, in random order, in the coordinates as they now stand."""
        self._designs.clear()
        blocks = self.study.sample
        measured = [self._measure(block)[1] for block in blocks]
        bright = [shapes.coordinates[0] > 0 for shapes in measured]
        if self.pooling:  # scalp and bone may be bright late, but take up little at first
            early = [block.curves[: len(block.curves) // 2].mean(axis=0) for block in blocks]
            for levels in ([shapes.coordinates[0] for shapes in measured], early):
                dimmest = 0.3 * np.quantile(np.concatenate(levels), 0.8)
                bright = [chosen & (level > dimmest) for chosen, level in zip(bright, levels, strict=True)]
        if not (count := sum(map(np.count_nonzero, bright))):
            raise ModelError("none of its curves rises above zero. Check the mask and the units.")
        sample = []
        for block, shapes, chosen in zip(blocks, measured, bright, strict=True):
            order = np.random.default_rng(0).permutation(np.flatnonzero(chosen))
            sample.append((block.timing, shapes.select(order[: 1 + _SAMPLE * len(order) // count])))
        return [part for part in sample if len(part[1])]

    def _parts(self, sample: list[tuple[Frames, Shapes]]) -> list[Part]:
        return [(self.design(frames, self._design).cells, shapes) for frames, shapes in sample]

    def _reference_shape(self, frames: Frames, shapes: Shapes) -> reference_input.ReferenceShape:
        curves = shapes.coordinates
        if len(shapes) > 16:
            groups = np.array_split(np.argsort(curves[1] / curves[0]), 12)
            curves = np.column_stack([curves[:, group].mean(axis=1) for group in groups])
        signal, reference = self.design(frames, self._design).space.signal, self.study.input
        convolve = response(signal @ reference.convolved(RATES, frames))
        return reference_input.choose_shape(signal @ reference.means(frames), convolve, curves)
