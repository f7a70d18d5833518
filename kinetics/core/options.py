"""The options that a model declares for itself."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, field
from typing import Any


@dataclass(frozen=True)
class ModelOption:
    """An option of one model, which reaches its constructor as a keyword.

    It becomes a command-line option, a keyword of the job in Python, and a key of settings files.

    Parameters
    ----------
    name : str
        A Python identifier, such as ``"t_star"``.
    help : str
        A sentence for the command's help.
    default : object
        What the model receives when the option is not given.
    units : str, optional
        The unit in which the model wants a quantity, such as ``"min"``. Users may then write any unit of that kind.
    kind : {float, int, bool, str}
        The type of the value. A bool is a switch that is off by default, and a str is one of `words`.
    words : dict of str to object
        Words that may stand in place of a number, each with the value that the model receives for it.
    positive : bool
        Whether a number must be above zero.
    assigns : dict of str to str
        For an option that is repeated as NAME=VALUE, each name's units. The model receives (name, number) pairs.
    """

    name: str
    help: str
    default: Any = None
    _: KW_ONLY
    units: str | None = None
    kind: type = float
    words: Mapping[str, Any] = field(default_factory=dict)
    positive: bool = True
    assigns: Mapping[str, str] = field(default_factory=dict)


T_STAR = ModelOption(
    "t_star",
    "Graphical methods use the frames that start at or after this time, such as 35min.",
    units="min",
    words={"auto": None},
    positive=False,
)
K2_REF = ModelOption(
    "k2_ref",
    "The reference's efflux rate k2', such as 0.149/min, or none to drop its term.",
    units="1/min",
    words={"auto": None, "none": float("inf")},
)
REVERSIBLE, IRREVERSIBLE = "reversible", "irreversible"
BINDING = ModelOption(
    "binding",
    "Whether pooled takes the tracer as released again, which gives DV, or as trapped, which gives Ki.",
    kind=str,
    words={"auto": None, REVERSIBLE: REVERSIBLE, IRREVERSIBLE: IRREVERSIBLE},
)
FIX = ModelOption(
    "fix",
    "Hold a rate constant of 1tcm or 2tcm at a value, such as k4=0/min. Repeat it for several.",
    assigns={"k1": "1/min", "k2": "1/min", "k3": "1/min", "k4": "1/min"},
    positive=False,
)
