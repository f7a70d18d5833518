"""The agents that have a built-in prior, in `priors/`: their names, and the nuclides that they carry."""

import re
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from typing import Any

from tracermap.dosimetry.time_activity.prior import FORMAT, Prior
from tracermap.dosimetry.time_activity.study import Kind
from tracermap.kinetics.core.errors import ModelError

PriorSettings = Mapping[str, Mapping[str, Any]]
"""The content of a prior's file for each of "organ", "whole-body" and, optionally, "blood"."""

OTHER, UNKNOWN, MICROSPHERES, IODIDE = "other", "unknown", "microspheres", "sodium iodide"
"""`OTHER` is an agent with no prior of its own. `IODIDE` leaves open whether the patient has a thyroid."""
_IODINES = "I-131 I-123 I-124"
_METALS = "Lu-177 Tb-161 Tb-155 Ac-225 Pb-212 Pb-203 Cu-67 Cu-64 Ga-68 Ga-67 In-111 Sc-47 Sc-44 Y-86"
_SERIAL_ODDS = 3.0
"""The most that microspheres have against other agents for serial readings, since they need only one."""


@dataclass(frozen=True)
class _Agent:
    spellings: str
    """A pattern that is searched for in the lower-case words of a name."""
    shares: Mapping[str, float]
    """For each nuclide that it carries, how often a study without a stated agent is taken to be of this one."""


def _each(nuclides: str, share: float) -> dict[str, float]:
    return dict.fromkeys(nuclides.split(), share)


_IODIDE_NAMES = r"\bna ?i\b|\bna \d+ i\b|iodide?\b|iodure|jodid|radio ?iodine|\brai\b|hicon|theracap|capsion"
# In the order in which a name is tried. The shares are our own choice; what they leave goes to the broad prior.
_AGENTS = {
    "mibg": _Agent(r"m ?ibg|[ij]obenguan|benzyl ?guanidin|azedra|adreview", _each(_IODINES, 0.03)),
    "psma": _Agent(
        r"psma|pluvicto|vipivotid|zadavotid|gozetotid|locametz|illuccix|dcfpyl|folastat|pylarify|posluma|mip 1095",
        _each(_METALS, 0.45) | _each("F-18 Zr-89 Tc-99m Re-188 At-211", 0.05) | _each(f"Y-90 {_IODINES}", 0.001),
    ),
    "dotatate": _Agent(
        r"\btate\b|dotam? ?(tate|toc|noc)|sartate|octreo|dotreotid|lutathera|netspot|somakit|detectnet|tektrotyd|prrt",
        _each(_METALS, 0.5) | _each("F-18 Tc-99m", 0.05) | {"Y-90": 0.02},
    ),
    MICROSPHERES: _Agent(
        r"mi[ck]ro ?sph|sir ?sphere|thera ?sphere|quirem|\bsirt\b|\btare\b|radioemboli|\bmaa\b|macro ?aggregat",
        {"Y-90": 0.97, "Ho-166": 0.98} | _each("Re-188 Re-186 P-32 Sm-153 Tc-99m", 0.05),
    ),
    "nai-thyroid": _Agent(
        r"\b(nai|iodide) (with )?(a )?thyroid$|graves|hyperthyroid|goit(re|er)", _each(_IODINES, 0.04)
    ),
    "nai": _Agent(rf"{_IODIDE_NAMES}|thyroidectomy|ablation", _each(_IODINES, 0.92)),
    OTHER: _Agent(r"^(other|broad)$|[a-z]mab\b|zevalin|bexxar|edtmp|dotmp|hedp|quadramet|xofigo|fapi|lipiodol", {}),
}
AGENTS = (*sorted(_AGENTS.keys() - {OTHER}), OTHER, UNKNOWN)
"""As users name them."""


def _agent_named(name: str) -> str | None:
    """From any usual spelling or trade name, such as ``[177Lu]Lu-DOTA-TATE`` or ``SIR-Spheres``."""
    words = " ".join(re.findall(r"[a-z]+|\d+", name.lower()))
    if words == UNKNOWN:
        return UNKNOWN
    return next((agent for agent, known in _AGENTS.items() if re.search(known.spellings, words)), None)


def agent_given(name: str) -> str:
    if (agent := _agent_named(name)) is None:
        raise ModelError(f"{name!r} is not a known agent. Use one of {', '.join(AGENTS)}.")
    return agent


def agent_stated(tracer: str) -> str:
    """From the name that a file gives. That cannot tell whether the patient has a thyroid."""
    agent = _agent_named(tracer) or UNKNOWN
    return IODIDE if agent == "nai" else agent


def nuclide_named(name: str) -> str | None:
    """Among those that some agent carries."""
    carried = {nuclide.lower().replace("-", ""): nuclide for each in _AGENTS.values() for nuclide in each.shares}
    return carried.get(name.lower().replace("-", ""))


def agent_shares(agent: str, nuclide: str | None, surrogate: str | None = None) -> dict[str, float]:
    """The priors to weigh, the likeliest first. `nuclide` is None for a half-life that is no known nuclide's.

    An agent that is not known must be one that is also made with the `surrogate`, if that is what was measured.
    """
    if agent == UNKNOWN:
        shares = {name: each.shares[nuclide] for name, each in _AGENTS.items() if nuclide and nuclide in each.shares}
        rest = 1 - sum(shares.values())
        shares = {name: share for name, share in shares.items() if (surrogate or nuclide) in _AGENTS[name].shares}
        ordered = sorted((shares | {OTHER: rest}).items(), key=lambda item: -item[1])
        return {name: share / (rest + sum(shares.values())) for name, share in ordered}
    carried = _AGENTS["nai" if agent == IODIDE else agent].shares
    if carried and nuclide and nuclide not in carried:
        raise ModelError(
            f"the agent {agent} is not made with {nuclide}, only {', '.join(carried)}. If both are right, give the "
            f"agent as {OTHER}.",
            "agent",
            "nuclide",
        )
    return {"nai": 0.9, "nai-thyroid": 0.1} if agent == IODIDE else {agent: 1.0}


def built_in_settings(shares: Mapping[str, float]) -> PriorSettings:
    """One prior for each kind of curve, which holds the families of all these agents."""
    settings = {}
    for kind in ("organ", "whole-body", "blood"):
        curves = []
        for agent, share in shares.items():
            content = _content(agent)
            decay = {key: value for key, value in content.items() if key == "nuclide_half_life_h"}
            for family in content.get(kind) or _content(OTHER)[kind]:
                own = decay if kind in content and "half_life_h" in family else {}
                if agent == MICROSPHERES and kind in content and 0 < _SERIAL_ODDS * (1 - share) < share:
                    own = own | {"serial_weight": _SERIAL_ODDS * (1 - share) * family["weight"]}
                curves.append(family | own | {"weight": share * family["weight"]})
        settings[kind] = {"format": FORMAT, "name": ", ".join(shares), "curves": _merged(curves)}
    return settings


def priors_from(settings: PriorSettings) -> dict[Kind, Prior]:
    names = {kind: "whole-body" if kind.is_whole_body else kind.value for kind in Kind}
    return {kind: Prior.from_settings(settings.get(name, settings["organ"])) for kind, name in names.items()}


@cache
def _content(agent: str) -> dict[str, Any]:
    return tomllib.loads((files(__package__) / "priors" / f"{agent}.toml").read_text("utf-8"))


def _merged(curves: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Families that several agents share become one, so that they do not take prototypes twice."""
    merged: dict[str, dict[str, Any]] = {}
    for family in curves:
        merged.setdefault(repr(family | {"weight": 0}), family | {"weight": 0})["weight"] += family["weight"]
    return list(merged.values())
