"""The therapy methods by name. Nothing is imported until one is used, which keeps `--help` quick."""

METHODS = {
    "ml": "tracermap.dosimetry.models.ml:Learned",
    "ml-paper": "tracermap.dosimetry.models.ml_paper:Published",
    "aicc": "tracermap.dosimetry.models.classical:Aicc",
    "aicc-weighted": "tracermap.dosimetry.models.classical:AiccWeighted",
    "f-test": "tracermap.dosimetry.models.classical:FTest",
    "mono": "tracermap.dosimetry.models.classical:Mono",
    "bi": "tracermap.dosimetry.models.classical:Bi",
    "uptake": "tracermap.dosimetry.models.classical:Uptake",
    "trapezoid": "tracermap.dosimetry.models.direct:Trapezoid",
    "hanscheid": "tracermap.dosimetry.models.direct:Hanscheid",
}
