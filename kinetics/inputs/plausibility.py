"""What is known of a tracer and a body, against which the blood is checked."""

import re
from collections.abc import Mapping

import numpy as np

from tracermap.kinetics.core.errors import ModelError
from tracermap.kinetics.inputs.function import InputFunction
from tracermap.kinetics.inputs.recording import Samples

_NOT_METABOLISED = (
    r"fdg|deoxy.*glucose|^(18f|f18)?(naf|sodiumfluoride|fluoride)|water|h2o|h215o|butanol|rubidium|^(82rb|rb82)"
    r"|dota(tate|toc|noc)|psma|fapi|dcfpyl|edta"
)
_METABOLISED = (
    r"raclopride|fallypride|flb457|^(11c|c11)?pib$|pittsburgh|ucbj|synvest|sdm8|pbr(28|06|111)|flumazenil|way100635|dasb"
    r"|^(11c|c11)?(mc1|ps13|fmz|mdl100907)$|pk11195|dpa71[34]|er176|feppa|ge180|florbeta|flutemetamol|av45"
    r"|av1451|flortaucipir|mk6240|pi2620|ro948|thk5|nav4694|azd4694|dopa|sch23390|nnc112|phno|pe2i|madam"
    r"|cimbi|altanserin|carfentanil"
    r"|diprenorphine|abp688|fpeb|deprenyl|harmine|ro154513|mppf|cumi|sb207145|az10419369|flubatine|asem"
    r"|fmpep|dtbz|rolipram|verapamil|martinostat|^(18f|f18)?(flt|fes)$|fluorothymidine|fluoroestradiol"
    r"|ftha|acetate|palmitate|choline|methionine|ammonia|nh3|hydroxyephedrine"
    r"|yohimbine|p943|fcway|mefway|gsk215083|gsk189254|ly2795050|gr103545|nop1a|t807|apn1607|pmpbb3|gtp1|ucbh|feobv"
    r"|av133|fpcit|fecnt|cocaine|methylphenidate|methylspiperone|setoperone|jnj42259152|ima107|mni659|omar"
    r"|mk9470|daa1106|fedaa|sl251188|smbt1|nifene|cpfpx|tmsx|preladenant|loperamide|metomidate|flurpiridaz"
)
"""Tracers whose plasma holds labelled metabolites within a scan, so that DV and Ki need a parent fraction."""
_LEAST_ML_PER_KG = {"whole_blood": 50, "plasma": 25}
"""Well under the 70 and 40 mL/kg of people, and those of laboratory animals."""
_MIXED = 2.0
"""Minutes after its peak, by when the bolus is spread through all the blood."""


def is_metabolised(tracer: str) -> bool | None:
    """None for a name that we do not know."""
    name = re.sub(r"[^a-z0-9]", "", tracer.lower())
    return False if re.search(_NOT_METABOLISED, name) else True if re.search(_METABOLISED, name) else None


def has_metabolites(samples: Mapping[str, Samples]) -> bool:
    """Whether the blood allows for them. A parent fraction of 1 throughout only fills its column."""
    return "aif" in samples or ("parent_fraction" in samples and samples["parent_fraction"][1].min() < 1)


def require_metabolites(samples: Mapping[str, Samples]) -> None:
    if not has_metabolites(samples):
        raise ModelError(
            "the tracer is metabolised, and the blood has no parent fraction below 1. Add one or, if the plasma is "
            "already corrected for metabolites, say so.",
            "no_metabolites",
        )


def least_content(blood: InputFunction, weight_kg: float) -> float:
    """The least that the blood of such a body would hold once the bolus has mixed: its concentration times mL."""
    contents = [0.0]
    for name, (time, value) in blood.samples.items():
        if name != "parent_fraction" and len(mixed := value[time > time[np.argmax(value)] + _MIXED]):
            highest = np.sort(mixed)[-3:].min()  # one wild sample must not decide
            contents.append(highest * weight_kg * _LEAST_ML_PER_KG.get(name, _LEAST_ML_PER_KG["plasma"]))
    return max(contents)
