"""Dose from a table of `tia`: each target's is the sum over sources of their decays times an S value."""

import shlex
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cache, partial

import numpy as np

from tracermap.dosimetry.dose import blood
from tracermap.dosimetry.dose.density import SOFT_TISSUE
from tracermap.dosimetry.dose.local import local_gray
from tracermap.imaging.errors import InputError
from tracermap.imaging.grid import Array
from tracermap.imaging.tables.write import Row
from tracermap.pipelines.dose.bodies import SValue, sphere, whole_body
from tracermap.pipelines.dose.cycles import Cycle, in_all
from tracermap.pipelines.dose.effect import Effect
from tracermap.pipelines.dose.limits import REMAINDER, WHOLE_BODY, by_region, plain_name
from tracermap.pipelines.dose.options import DoseOptions, TableOptions
from tracermap.pipelines.dose.s_values import check_self_doses, read_s_values
from tracermap.pipelines.dose.table_curves import BLOOD, ORGAN, Curve, curves_of
from tracermap.pipelines.engine.scheduler import Engine
from tracermap.pipelines.results.dose import DoseResult
from tracermap.pipelines.results.record import Record
from tracermap.pipelines.running import attributed_to, delivery_for

Terms = list[tuple[Curve, SValue]]
"""What one target gets from each source."""


def from_tables(
    cycles: list[Cycle], method: str, rbe: float, options: DoseOptions, engine: Engine, record: Record
) -> DoseResult:
    given, delivery = options.table, delivery_for(options.products, None, engine)
    masses = by_region(given.mass, list({name: 0 for cycle in cycles for name in cycle.rows}), "--mass")
    curves = [curves_of(cycle, set(masses), record) for cycle in cycles]
    whole = {
        each.name for own in curves for each in own if each.kind == WHOLE_BODY or (each.kind == BLOOD and each.per_ml)
    }
    if needless := sorted(whole & masses.keys()):
        raise InputError("--mass", f"the dose of {needless[0]} does not rest on it. Leave it out, and give --weight.")
    has_rates = all(each.half_life_h > 0 for own in curves for each in own if np.isfinite(each.integral).any())
    effect, (nuclide, injected) = Effect.of(options.repair, record, has_rates=has_rates), in_all(cycles)
    if given.s_values is not None and " and " in nuclide:
        raise InputError("--s-values", "it is for one nuclide, and the cycles have several. Run them one by one.")
    s_values = {} if given.s_values is None else read_s_values(given.s_values, given.s_units, record)
    check_self_doses(s_values, masses, cycles[0].nuclide)
    if s_values and rbe != 1:
        record.warn("--rbe does not weight the table of S values, which is used as it is.")

    used: set[str] = {"s_units"} if s_values else set()
    bodies = cache(partial(_body, rbe=rbe, engine=engine))
    doses = []
    for cycle, own in zip(cycles, curves, strict=True):
        terms = _organs(own, masses, s_values, partial(bodies, cycle.nuclide), cycle.source, record)
        terms |= _body_and_blood(own, cycle, given, masses, partial(bodies, cycle.nuclide), rbe, used, record)
        if s_values:
            _add_cross_dose(terms, own, masses, s_values, record)
        doses.append({name: _dose(each, effect) for name, each in terms.items()})
    for name in {"weight", "height", "sex", "s_units"} - used:
        if getattr(given, name) is not None:
            record.ignore(name, "No dose in this table depends on it")

    table = [
        _row(name, doses, cycles, masses, rbe, effect, record) for name in {name: 0 for each in doses for name in each}
    ]
    if not table:
        raise InputError(cycles[0].source, "none of its curves gives a dose. Add an organ's, or the whole body's.")
    if BLOOD in (plain_name(name) for name, _ in options.limit) and all(
        plain_name(r["region"]) != BLOOD for r in table
    ):
        raise InputError(
            "--limit",
            "there is no blood dose. It needs the whole body's curve with blood samples or, for I-131 as iodide, with "
            "--weight, --height and --sex.",
        )
    is_alone = not s_values and any(curve.kind == ORGAN for curve in curves[0])
    return DoseResult(
        record=record,
        table=table,
        delivery=delivery,
        method=method,
        nuclide=nuclide,
        injected_mbq=injected,
        assumptions=["An organ's dose is only that from its own activity. --s-values adds the rest."] * is_alone,
    )


def _body(nuclide: str, kind: str, grams: float, rbe: float, engine: Engine) -> SValue:
    return whole_body(nuclide, grams / 1000, rbe, engine) if kind == WHOLE_BODY else sphere(nuclide, grams, rbe, engine)


def _organs(
    curves: list[Curve], masses: Mapping[str, float], s_values: Mapping[str, Mapping[str, float]],
    self_dose: Callable[[str, float], SValue], source: str, record: Record,
) -> dict[str, Terms]:  # fmt: skip
    """The self-dose of those with a mass. The others must have theirs in the table of S values."""
    listed = {plain_name(target) for target, own in s_values.items() if plain_name(target) in own}
    organs = [curve for curve in curves if curve.kind == ORGAN or (curve.kind == REMAINDER and curve.name in masses)]
    lacking = [
        each.name for each in organs if each.name not in masses and (each.per_ml or plain_name(each.name) not in listed)
    ]
    lacking += [each.name for each in curves if each.kind == BLOOD and not each.per_ml and each.name not in masses]
    if lacking:
        example = shlex.quote(f"{lacking[0]}=310g")
        raise InputError(source, f"the mass of {', '.join(lacking[:20])} is missing. Give each like --mass {example}.")
    terms: dict[str, Terms] = {curve.name: [] for curve in organs}
    for curve in organs:
        if (grams := masses.get(curve.name)) is not None:
            record.step(
                "An organ's self-dose is that of a sphere of soft tissue of its mass, by Monte Carlo transport."
            )
            terms[curve.name].append((_whole_organ(curve, grams), self_dose(ORGAN, grams)))
    return terms


def _whole_organ(curve: Curve, grams: float) -> Curve:
    return replace(curve.times(grams / SOFT_TISSUE if curve.per_ml else 1), per_ml=False)


def _body_and_blood(
    curves: list[Curve], cycle: Cycle, given: TableOptions, masses: Mapping[str, float],
    self_dose: Callable[[str, float], SValue], rbe: float, used: set[str], record: Record,
) -> dict[str, Terms]:  # fmt: skip
    body, sampled = (next((curve for curve in curves if curve.kind == kind), None) for kind in (WHOLE_BODY, BLOOD))
    if body is None:
        if sampled is not None:
            raise InputError(
                cycle.source,
                "blood dose also needs the whole body's curve, for its photons. Add one named 'whole body'.",
            )
        return {}
    if given.weight is None:
        raise InputError(
            cycle.source, f"the dose from {body.name}, the whole body, needs the patient's --weight. Give it."
        )
    used.add("weight")
    record.step("Whole-body dose is that of an ellipsoid of the patient's weight, by Monte Carlo transport.")
    own = self_dose(WHOLE_BODY, 1000 * given.weight)
    terms, is_iodine = {body.name: [(body, own)]}, cycle.nuclide == "I-131"
    gray = blood.from_body(given.weight) if is_iodine else own.photons
    from_body = body, SValue(gray, gray)
    if sampled and not sampled.per_ml:
        sampled = sampled.times(blood.DENSITY / masses[sampled.name])
    if sampled and is_iodine:
        record.step("Blood dose came from the blood's and the whole body's curves.", blood.LASSMANN)
        terms[BLOOD] = [(sampled, SValue(blood.FROM_BLOOD)), from_body]
    elif sampled:
        record.step("Blood dose is that of its own charged particles, and of the whole body's photons.")
        terms[BLOOD] = [(sampled, SValue(local_gray(cycle.nuclide, rbe), 0, local_gray(cycle.nuclide))), from_body]
    elif is_iodine and (given.height or given.sex):
        if not (given.height and given.sex):
            raise InputError("--sex" if given.height else "--height", "blood dose without samples needs it. Give it.")
        if "mibg" in cycle.agent:
            raise InputError(
                cycle.source, "blood dose from the whole body alone holds for iodide, not mIBG. Add blood samples."
            )
        used |= {"height", "sex"}
        with attributed_to(cycle.source):
            gray = blood.FROM_BLOOD * blood.SHARE_IN_BLOOD / blood.blood_volume(given.weight, given.height, given.sex)
        record.step("Blood dose came from the whole body's curve alone, which holds for iodide.", blood.HANSCHEID)
        # The share in blood is a population's, and its error is independent of the fit's.
        share = replace(body, name=BLOOD, integral=0 * body.integral, deviation=blood.SHARE_DEVIATION * body.integral)
        terms[BLOOD] = [(body, SValue(gray)), (share, SValue(gray)), from_body]
    elif is_iodine and "mibg" not in cycle.agent:
        record.warn("There is no blood dose. It needs blood samples in the table, or --height and --sex.")
    return terms


def _add_cross_dose(
    terms: dict[str, Terms], curves: list[Curve], masses: Mapping[str, float],
    s_values: Mapping[str, Mapping[str, float]], record: Record,
) -> None:  # fmt: skip
    """Blood and the whole body already have their dose from everywhere."""
    listed = {source for own in s_values.values() for source in own}
    organs = [_whole_organ(curve, masses.get(curve.name, 0)) for curve in curves if curve.kind == ORGAN]
    sources = {plain_name(curve.name): [(curve, 1)] for curve in organs if plain_name(curve.name) in listed}
    others = {curve.kind: curve for curve in curves if curve.kind != ORGAN}
    rest = next((name for name in (REMAINDER, WHOLE_BODY) if name in listed), None)
    if rest and REMAINDER in others:
        sources[rest] = [(others[REMAINDER], 1)]
    elif rest and WHOLE_BODY in others:
        record.step("The whole body's decays, less those of the organs in the table of S values, were its remainder.")
        sources[rest] = [(others[WHOLE_BODY], 1), *((curve, -1) for ((curve, _),) in sources.values())]
        if np.any(sum(sign * curve.integral for curve, sign in sources[rest]) < 0):
            record.warn("The organs hold more decays than the whole body, so the remainder adds no dose.")
            del sources[rest]
    if not sources:
        raise InputError("--s-values", "none of its sources has the name of a curve. Name them alike.")
    targets = {plain_name(name): name for name in terms}
    absent = [each.name for each in organs if plain_name(each.name) not in listed & set(map(plain_name, s_values))]
    if absent := absent + [others[kind].name for kind in (REMAINDER, WHOLE_BODY) if kind in others and not rest][:1]:
        record.warn(f"The table of S values lacks {', '.join(absent[:20])}, so their cross-dose is left out.")
    record.step("The dose from one region to another came from the given S values.")
    for written, own in s_values.items():
        key = plain_name(written)
        name = targets.get(key, written)
        if rest == WHOLE_BODY and key != rest and {key, rest} <= sources.keys() and rest in own:
            record.warn(
                "S values from the total body include the target's own share of it, so organs with a curve get "
                "somewhat too much dose. Give S values from the remainder instead."
            )
        if key in (WHOLE_BODY, BLOOD) and WHOLE_BODY in others and (key == WHOLE_BODY or key in targets):
            continue
        for source in sources:
            if source in own and not (source == key and name in masses):
                parts = [(curve, SValue(sign * own[source], np.nan)) for curve, sign in sources[source]]
                terms.setdefault(name, []).extend(parts)


def _dose(terms: Terms, effect: Effect | None) -> dict[str, Array]:
    """One cycle's figures, each in Gy and in Gy for a GBq. The terms of one curve share its error."""
    dose = np.sum([curve.integral * s.total for curve, s in terms], axis=0)
    absorbed = np.sum([curve.integral * (s.absorbed or s.total) for curve, s in terms], axis=0)
    errors: dict[str, Array] = {}
    for curve, s in terms:
        errors[curve.name] = errors.get(curve.name, 0) + curve.deviation * s.total
    main = max(terms, key=lambda term: np.nansum(term[0].integral) * term[1].total)[0]
    return {
        "dose": dose,
        "variance": np.sum(np.square(list(errors.values())), axis=0),
        "photons": np.sum([curve.integral * s.photons for curve, s in terms], axis=0),
        "absorbed": absorbed,
        "bed": effect.bed(dose, absorbed, np.log(2) / np.float64(main.half_life_h)) if effect else dose,
    }


def _row(
    name: str, doses: list[dict[str, dict[str, Array]]], cycles: list[Cycle], masses: Mapping[str, float], rbe: float,
    effect: Effect | None, record: Record,
) -> Row:  # fmt: skip
    row: Row = {"region": name} | ({"mass_g": masses[name]} if name in masses else {})
    if not all(name in each for each in doses):
        record.warn(f"{name} is not in every cycle, so it has no cumulative dose.")
        return row
    parts = {key: np.array([each[name][key] for each in doses]) for key in doses[0][name]}
    gray = {key: float(values[:, 0].sum()) for key, values in parts.items()}
    if len(cycles) == 1:
        per_gbq = {key: float(values[0, 1]) for key, values in parts.items()}
    elif not all(cycle.injected_mbq for cycle in cycles):
        raise InputError("--activity", "cycles add in Gy, so each needs its injected activity. Give it here or to tia.")
    else:
        per_gbq = {"dose": 1000 * gray["dose"] / (in_all(cycles)[1] or np.nan), "variance": np.nan}
    known = gray if np.isfinite(gray["dose"]) or len(cycles) > 1 else per_gbq
    if not np.isfinite(known["dose"]):
        record.warn(f"{name} has no dose, since a curve that it depends on has no TIA.")
    row |= {"mean_dose_gy": gray["dose"], "mean_dose_sd_gy": gray["variance"] ** 0.5, "gy_per_gbq": per_gbq["dose"]}
    row["gy_per_gbq_sd"] = per_gbq["dose"] * known["variance"] ** 0.5 / (known["dose"] or np.nan)
    row["photon_share"] = known["photons"] / (known["dose"] or np.nan)
    return (
        row
        | ({"unweighted_dose_gy": gray["absorbed"]} if rbe != 1 else {})
        | ({"bed_gy": gray["bed"]} if effect else {})
    )
