"""The fit of regional curves, as reversible or as trapped."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from tracermap.kinetics.core.contract import Fit
from tracermap.kinetics.core.curves import Array, Curves
from tracermap.kinetics.core.frames import Frames
from tracermap.kinetics.core.options import IRREVERSIBLE
from tracermap.kinetics.core.rate_table import MIXING, RATES
from tracermap.kinetics.core.status import Status
from tracermap.kinetics.models.pooled import estimates
from tracermap.kinetics.models.pooled.binding import Retention
from tracermap.kinetics.models.pooled.regions import RegionPosterior, Supply, average_regions
from tracermap.kinetics.models.pooled.settings import PooledSettings
from tracermap.kinetics.models.pooled.tissue import FromPlasma, FromReference, Tissue


@dataclass(frozen=True)
class RegionModel:
    tissue: Tissue
    stated: str | None
    """The binding, if the user or the tracer's name has settled it."""
    settings: PooledSettings
    study_traps: bool = False

    def fit(self, curves: Curves[Frames]) -> Fit:
        curves.timing.require(self.settings.fewest_frames)
        curves = curves.with_values(np.nan_to_num(curves.values).astype(float))
        if self.stated == IRREVERSIBLE:
            return self.as_trapped(curves)
        if not self.can_tell(curves.timing):
            return self.as_reversible(curves)[0]
        reversible, trapped, retention = self.both_ways(curves)
        if self.study_traps:
            return _merged(trapped, reversible, ("dv", "dv_sd"), retention.keeps_dv, retention.keeps_dv)
        # A column that traps, such as bone, has a Ki even though the study has DVs.
        has_ki = retention.accumulates | (retention.retains & (retention.trapped_share > self.settings.mostly_trapped))
        return _merged(
            reversible, trapped, ("ki", "ki_sd"), has_ki, has_ki & (reversible.status == Status.UNDETERMINED)
        )

    def can_tell(self, frames: Frames) -> bool:
        """Whether the curves are to decide the binding. In a short scan every tracer looks trapped."""
        is_long = frames.end[-1] >= self.settings.short_scan
        return bool(is_long and self.stated is None and isinstance(self.tissue, FromPlasma))

    def both_ways(self, curves: Curves[Frames]) -> tuple[Fit, Fit, Retention]:
        assert isinstance(self.tissue, FromPlasma)
        frames, settings = curves.timing, self.settings
        (reversible, posterior), trapped = self.as_reversible(curves), self.as_trapped(curves)
        late = frames.mid > settings.smooth_from
        if_trapped, if_reversible = self.predict(trapped, frames), self.predict(reversible, frames)
        misfits = [
            np.mean((fitted - curves.values)[late] ** 2, axis=0) / np.mean(curves.values[late], axis=0) ** 2
            for fitted in (if_trapped, if_reversible)
        ]
        delivered = self.tissue.tables(frames).at(trapped.parameters["delay"]).integral[:, -1]
        retention = Retention(
            trapped_share=trapped.values["ki"] * delivered / if_trapped[-1],
            excess_misfit=np.sqrt(np.maximum(misfits[0] - misfits[1], 0)),
            rising=if_reversible[-1] > settings.rising_share * if_reversible[late].max(axis=0),
            unsettled=(posterior.shapes.observed < 0.5) | (posterior.shapes.trapped > 0.5),
            sound=(posterior.model_error < settings.sound_error) & (posterior.volume < settings.sound_volume),
            dv=reversible.values["dv"],
            settings=settings,
        )
        return reversible, trapped, retention

    def as_trapped(self, curves: Curves[Frames]) -> Fit:
        assert isinstance(self.tissue, FromPlasma)
        arrival = self.tissue.vessels.arrival(curves, trapped=True)
        mixing = MIXING(arrival.log_rate).T
        spectrum = mixing * (arrival.k1 - arrival.ki) / RATES[:, None]
        parameters = {"spectrum": spectrum, "ki": arrival.ki, "volume": arrival.volume, "delay": arrival.delay}
        fit = estimates.of_trapped(arrival, self.tissue.vessels.study, curves.timing, self.settings)
        is_late = (arrival.delay > self.settings.latest_region) & self.tissue.vessels.study.own_delay(curves.timing)
        fit = replace(fit, parameters=parameters).flag(is_late, Status.POOR_FIT)
        is_clear = (arrival.k1 > arrival.k1_sd) | (arrival.volume > 2 * arrival.volume_sd)
        return fit.flag(~(is_clear & (curves.timing.duration @ curves.values > 0)), Status.NO_SIGNAL)

    def as_reversible(self, curves: Curves[Frames]) -> tuple[Fit, RegionPosterior]:
        settings, (supply, delay) = self.settings, self._supply(curves)
        posterior = average_regions(curves, supply, settings)
        shapes, has_blood = posterior.shapes, isinstance(self.tissue, FromPlasma)
        volume, delay = has_blood * posterior.volume, has_blood * (delay + posterior.delay_change)
        found = estimates.Reversible(
            value=np.exp(shapes.log_value),
            shape_variance=np.maximum(shapes.log_square - shapes.log_value**2, 0),
            amplitude_variance=has_blood * (posterior.volume_sd / (1 - volume)) ** 2,
            k1=shapes.k1,
            k1_variance=np.maximum(shapes.k1_square / shapes.k1**2 - 1, 0) + posterior.model_error**2,
            volume=volume,
            delay=delay,
            observed=shapes.observed,
            trapped=(shapes.undetermined > settings.most_trapped) | (shapes.trapped > settings.surely_trapped),
        )
        fit = estimates.of_reversible(found, self.tissue, curves.timing, settings)
        fit = Fit(
            fit.values, fit.status, {"spectrum": shapes.spectrum, "ki": 0 * delay, "volume": volume, "delay": delay}
        )
        return fit.flag(~(posterior.signal > settings.least_signal), Status.NO_SIGNAL), posterior

    def predict(self, fit: Fit, frames: Frames) -> Array:
        spectrum, ki, volume, delay = (fit.parameters[name] for name in ("spectrum", "ki", "volume", "delay"))
        if isinstance(self.tissue, FromReference):
            return np.asarray(self.tissue.unit_curves(frames, 0) @ spectrum)
        table = self.tissue.tables(frames).at(delay)
        tissue = np.einsum("cfr,rc->fc", table.convolved, spectrum * RATES[:, None])
        return np.asarray(tissue + ki * table.integral.T + volume * table.blood.T)

    def _supply(self, curves: Curves[Frames]) -> tuple[Supply, Array]:
        """And each curve's delay."""
        settings, frames, ones = self.settings, curves.timing, np.ones(curves.count)
        if isinstance(self.tissue, FromReference):
            unit = np.broadcast_to(self.tissue.unit_curves(frames, 0), (curves.count, len(frames), len(RATES)))
            bolus = self.tissue.blood(frames, 0, self.tissue.input.curve.means(frames)) * ones[:, None]
            return Supply(unit, bolus, 0 * ones, settings.blood_volume_sd * ones, settings.delay_sd * ones), 0 * ones
        study, arrival = self.tissue.vessels.study, self.tissue.vessels.arrival(curves)
        table = self.tissue.tables(frames).at(arrival.delay)
        volume_sd = np.hypot(arrival.volume_sd, settings.region_volume_sd) * ("blood_volume" in study.estimated)
        delay_sd = np.hypot(arrival.delay_sd, settings.region_delay_sd) * study.own_delay(frames)
        return Supply(table.convolved * RATES, table.blood, arrival.volume, volume_sd, delay_sd), arrival.delay


def _merged(main: Fit, other: Fit, added: tuple[str, ...], where: Array, instead: Array) -> Fit:
    """The main fit with the other's `added` values `where` they hold, and with all that they share `instead`."""
    where = where & np.isfinite(other.values[added[0]])
    if not where.any():
        return main

    def chosen(own: Mapping[str, Array], others: Mapping[str, Array]) -> dict[str, Array]:
        return {name: np.where(instead & where, others.get(name, values), values) for name, values in own.items()}

    values = chosen(main.values, other.values) | {name: np.where(where, other.values[name], np.nan) for name in added}
    return Fit(values, main.status, chosen(main.parameters, other.parameters))
