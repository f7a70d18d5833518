"""The therapy methods by name."""

from tracermap.kinetics.core.options import ModelOption
from tracermap.kinetics.core.registry import Registry

UNWEIGHTED = ModelOption("unweighted", "Give every reading the same weight in the classical fits.", False, kind=bool)

THERAPY_MODELS = Registry(
    "tracermap.dosimetry.time_activity.study:TherapyModel",
    {
        "ml": "tracermap.dosimetry.time_activity.ml:Learned",
        "ml-paper": "tracermap.dosimetry.time_activity.ml_paper:Published",
        "aicc": "tracermap.dosimetry.time_activity.classical:Aicc",
        "aicc-weighted": "tracermap.dosimetry.time_activity.classical:AiccWeighted",
        "f-test": "tracermap.dosimetry.time_activity.classical:FTest",
        "mono": "tracermap.dosimetry.time_activity.classical:Mono",
        "bi": "tracermap.dosimetry.time_activity.classical:Bi",
        "uptake": "tracermap.dosimetry.time_activity.classical:Uptake",
        "trapezoid": "tracermap.dosimetry.time_activity.direct:Trapezoid",
        "hanscheid": "tracermap.dosimetry.time_activity.direct:Hanscheid",
    },
    (UNWEIGHTED,),
)
