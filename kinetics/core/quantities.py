"""The quantities that several PET models estimate."""

from tracermap.kinetics.core.contract import Quantity

DV = Quantity("dv", "mL/cm^3", "DV")
DVR = Quantity("dvr", "1", "DVR")
K1 = Quantity("k1", "mL/cm^3/min", "K1")
K2 = Quantity("k2", "1/min", "k2")
KI = Quantity("ki", "mL/cm^3/min", "Ki")
BLOOD_VOLUME = Quantity("vb", "1", "Blood volume")
DELAY = Quantity("delay_s", "s", "Delay")
