"""The PET methods by name. Nothing is imported until one is used, which keeps `--help` quick."""

METHODS = {
    "pooled": "tracermap.kinetics.models.pooled:Pooled",
    "guo": "tracermap.kinetics.models.guo:Guo",
    "logan": "tracermap.kinetics.models.graphical:Logan",
    "ma0": "tracermap.kinetics.models.graphical:Ma0",
    "ma1": "tracermap.kinetics.models.graphical:Ma1",
    "1tcm": "tracermap.kinetics.models.compartments:OneTissue",
    "2tcm": "tracermap.kinetics.models.compartments:TwoTissue",
    "patlak": "tracermap.kinetics.models.patlak:Patlak",
    "srtm": "tracermap.kinetics.models.srtm:Srtm",
    "srtm2": "tracermap.kinetics.models.srtm:Srtm2",
    "mrtm2": "tracermap.kinetics.models.graphical:Mrtm2",
    "suvr": "tracermap.kinetics.models.suvr:Suvr",
}
