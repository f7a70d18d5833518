"""The PET methods by name."""

from tracermap.kinetics.core.options import BINDING, FIX, K2_REF, T_STAR
from tracermap.kinetics.core.registry import Registry

PET_MODELS = Registry(
    "tracermap.kinetics.study:PetModel",
    {
        "pooled": "tracermap.kinetics.models.pooled.model:Pooled",
        "guo": "tracermap.kinetics.models.guo:Guo",
        "logan": "tracermap.kinetics.models.graphical:Logan",
        "ma0": "tracermap.kinetics.models.graphical:Ma0",
        "ma1": "tracermap.kinetics.models.graphical:Ma1",
        "1tcm": "tracermap.kinetics.models.compartments.model:OneTissue",
        "2tcm": "tracermap.kinetics.models.compartments.model:TwoTissue",
        "patlak": "tracermap.kinetics.models.patlak:Patlak",
        "srtm": "tracermap.kinetics.models.srtm:Srtm",
        "srtm2": "tracermap.kinetics.models.srtm:Srtm2",
        "mrtm2": "tracermap.kinetics.models.graphical:Mrtm2",
        "suvr": "tracermap.kinetics.models.suvr:Suvr",
    },
    (T_STAR, K2_REF, BINDING, FIX),
)
