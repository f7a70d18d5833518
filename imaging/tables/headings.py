"""What a column's heading says: its name, its unit, and its role by the one table of spellings."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache, lru_cache
from typing import NamedTuple
from unicodedata import normalize

from tracermap.imaging.units import parse_unit

_ID = "(?:id|identifier|name|no|nr|num|number|code|label)"
_AFTER = "(?:p[ia]|(?:post|after|since|from)(?:inj(?:ection)?|admin(?:istration)?|therapy|treatment|dose|start))"
_GIVEN = "(?:inj(?:ect(?:ed|ion))?|admin(?:ist(?:ered|ration))?|therapy|treatment)"
_TAKEN = (
    "(?:sampl(?:e|ing)|drawn?|withdrawal|collection|measure(?:d|ment)|reading|scan|study|acq(?:uisition)?|imaging"
    "|blood|actual|mid)"
)
_TIME = "(?:times?|t|zeit|tijd|temps|tiempo|tempo)"
_AMOUNT = (
    "(?:(?:radio)?activity|act|conc(?:entration)?|counts?|art(?:erial)?|total|manual|samples?|measured|values?|curve"
    "|tac|in|of|c)*"
)
_PLASMA = "(?:plasma|serum)"
_PARENT = "(?:parent|intact|unchanged|unmetaboli[sz]ed|authentic)(?:tracer|compound|ligand)?"
_SHARE = "(?:fraction|frac|percent(?:age)?|pct|ratio)"
_BLOOD = "(?:(?:whole|full)?blood|wb|vollblut|blut)"
_SPREAD = "(?:sd|std|stdev|stddev|sem|uncertainty|error|err|cv)"
_SIZE = "(?:volume|vol|mass|n?voxels)"

SPELLINGS = {
    # When
    "start": "(?:frame)?(?:times?)?(?:start|begin)(?:times?)?|tstart|from",
    "end": "(?:frame)?(?:times?)?(?:end|stop)(?:times?)?|tend|to",
    "duration": "(?:frame|count(?:ing)?|acq(?:uisition)?|scan|measurement)?(?:dur(?:ations?)?|length)"
    "|(?:count(?:ing)?|live)time",
    "mid": "(?:frame)?(?:times?)?mid(?:dle|point|frame)?(?:times?)?|tmid|framereferencetime",
    "elapsed": f"{_TAKEN}*(?:{_TIME}|h|hours?|hrs?|min(?:ute)?s?|days?){_AFTER}|{_AFTER}time|elapsed(?:time)?"
    "|timeelapsed|hours?|hrs?|h|min(?:ute)?s|sec(?:ond)?s?|days?",
    "nominal": f"(?:nominal|planned|scheduled|target|protocol){_TAKEN}?time(?:point)?{_AFTER}?|timepoint{_AFTER}?",
    "time": f"{_TAKEN}*{_TIME}|time(?:of)?{_TAKEN}|frametimes?",
    "clock": f"{_TAKEN}*clock(?:time)?|timeclock|timeofday|uhrzeit|heure",
    "date": f"{_TAKEN}?date(?:(?:and)?time)?|dateof{_TAKEN}|timestamp|datum|fecha",
    "zone": "timezone|tz|(?:utc|gmt)offset",
    "injection": f"{_GIVEN}(?:start)?(?:date|time|and|at|on)*|(?:date|time|and)+(?:of)?{_GIVEN}"
    "|toi|injektion(?:szeit)?",
    # Whose
    "patient": f"(?:patient|pat|pt|subject|subj|sub|participant|volunteer|case){_ID}?|{_ID}ofpatient"
    "|id|name|mrn|pid|pseudonym|(?:hospital|study|record)(?:id|no|number)|(?:sur|last|first|family)name",
    "cycle": f"(?:cycle|study|course|treatment|therapy|admission|zyklus){_ID}?",
    "session": f"(?:session|ses|visit){_ID}?",
    "animal": f"(?:mouse|rat|pig|monkey|animal){_ID}?",
    "replicate": f"(?:replicate|repeat){_ID}?",
    "region": f"(?:region|organ|structure|tissue|kidney|lesion|tumou?r|target|voi|roi|segment){_ID}?(?:region)?"
    "|label|side|hemisphere|laterality|view",
    # What
    "value": "(?:mean|average|averaged|value)+|(?:radio)?activity(?:conc(?:entration)?)?|conc(?:entration)?"
    "|tac|suv(?:mean)?",
    "unit": "units?",
    "weight": "(?:frame)?weights?",
    "aif": f"{_AMOUNT}(?:aif|input(?:function)?|{_PARENT}{_AMOUNT}plasma|plasma{_PARENT}"
    f"|metab(?:olites?)?corr(?:ected)?{_AMOUNT}plasma|plasma{_AMOUNT}metab(?:olites?)?corr(?:ected)?"
    f"|plasma{_AMOUNT}corr(?:ected)?formetabolites){_AMOUNT}(?:shifted)?",
    "plasma": f"{_AMOUNT}{_PLASMA}{_AMOUNT}(?:(?:not|non)metab(?:olite)?corrected)?|cpt?",
    "whole_blood": f"{_AMOUNT}{_BLOOD}{_AMOUNT}|cbt?|coincidences",
    "autosampler": f"{_BLOOD}?(?:auto(?:mat(?:ic|ed))?(?:sampler)?|abss|continuous|online){_BLOOD}?{_AMOUNT}",
    "manual": "manual|discrete",
    "parent_fraction": f"(?:metabolite|plasma|hplc)?{_SHARE}?(?:of)?{_PARENT}{_SHARE}?{_AMOUNT}(?:01)?"
    "|p?pf|fparent",
    "metabolite_fraction": f"(?:total)?{_SHARE}?(?:of)?metabolites?{_SHARE}?",
    "plasma_ratio": f"(?:ratio)?plasma(?:to|over)?{_BLOOD}(?:ratio)?|plasma(?:fraction|ratio)|pob|pw?bratio",
    "blood_ratio": f"(?:ratio)?{_BLOOD}(?:to|over)?plasma(?:ratio)?|bpr(?:atio)?",
    "tracer": "(?:radio)?(?:tracer|ligand|pharmaceutical)(?:name)?",
    "injected_activity": f"(?:net)?{_GIVEN}(?:(?:radio)?activity|dose)|(?:activity|dose){_GIVEN}|a0",
    "distance": "(?:probe|detector|measurement)?distance.*|abstand",
    # Words within the heading of a reading
    "anterior": "anterior|ant|ap|front|ventral",
    "posterior": "posterior|post|pa|back|dorsal",
    "background": "ba?c?k?g(?:r(?:ou)?n?|n)?d?|untergrund|hintergrund|null(?:effekt|rate)|achtergrond|bdf|fondo?",
    "surroundings": "(?:empty)?(?:room|ambient|blank|environment(?:al)?|bg)(?:dose|counts?|rate|reading)*",
    "net": "net|netto|subtracted|corrected|minus|less",
    "filler": "room|ambient|natural|counts?|rate|dose|doserate|countrate|reading|view|probe|gross|raw|activity|of",
    # Columns that are understood, and play no part
    "number": "(?:frame|sample|tube|vial|row|scan|reading|measurement)(?:no|nr|num|number|index|idx|id)"
    "|frame|sample|tube|vial|row|scan|no|nr|index|idx|unnamed0",
    "ignore": f"(?:comment|note|remark|operator|initial|technologist|bemerkung|kommentar)(?:s|en)?|{_SPREAD}"
    f"|(?:voi|roi|organ|sample)?{_SIZE}|age|sex|gender|height|(?:body|patient)weight|h[ae]+matocrit|hct"
    "|metabolite(?:polar|lipophilic)fraction|hplcrecoveryfractions|singles[12]|dob|dateofbirth|birthdate"
    "|component|file|patientinfo|(?:study|series)description|color"
    "|decayfactor|prompts|randoms|trues|deadtime|scatterfraction",
}  # fmt: skip
"""For each role, its headings in lower case, without their unit and with nothing but letters and digits."""

TIME_ROLES = ("elapsed", "nominal", "time", "clock", "date")
ACTIVITY_ROLES = ("aif", "plasma", "whole_blood", "autosampler")
SHARE_ROLES = ("parent_fraction", "metabolite_fraction", "plasma_ratio", "blood_ratio")
LABEL_ROLES = ("patient", "cycle", "session", "animal", "replicate", "region")
_OF_ANOTHER_COLUMN = re.compile(rf"[\W_](?:{_SPREAD}|{_SIZE})$|^{_SPREAD}[\W_]|±$", re.IGNORECASE)
"""Such as `kidney SD` or `liver volume`."""
_BRACKETS = re.compile(r"\[([^\[\]]*)\]|\(((?:[^()]|\([^()]*\))*)\)")
_QUALIFIED = re.compile(r"(.+?)(?:[,;] ?|(?= ?@| (?:at|p\.? ?i|post|after|since|from)\b))(.*)", re.IGNORECASE)
_SEXAGESIMAL = re.compile(r"h+:mm?(:ss?)?|m+:ss?|min:s(ec)?|h:min", re.IGNORECASE)
_DECAY = re.compile(
    r"(?<![a-z])(?P<before>(?:not|non|no|un|without)[ _-]?)?"
    r"(?:decay[ _-]?(?P<within>un)?corr(?:ected|ection|\.)?|corrected for (?:physical |radioactive )?decay)(?![a-z])"
    r"(?:(?P<after>[ :=?]+(?:no|none|off|false)$)|(?: back)? to (?P<reference>[^,;()\[\]]{1,40}))?",
    re.IGNORECASE,
)
_LONGEST = 200


@dataclass(frozen=True)
class Hints:
    """What the user says about the tables of a run."""

    columns: Mapping[str, str] = field(default_factory=dict)
    """For a heading, the one to read in its place."""
    sheets: tuple[str, ...] = ()
    time_zone: str | None = None
    memory_gb: float | None = None

    def naming(self, title: str) -> str | None:
        """The entry of `columns` that means this heading, with or without its unit."""
        if not self.columns:
            return None
        spellings = key_of(title), key_of(split_heading(title).name)
        return next((given for key in spellings for given in self.columns if key_of(given) == key), None)


class Heading(NamedTuple):
    name: str
    units: str | None = None
    decay: str | None = None
    """As `decay_stated` gives it."""


def key_of(name: str) -> str:
    return re.sub(r"[\W_]+", "_", normalize("NFKC", name).lower()).strip("_")


def role_of(name: str, roles: tuple[str, ...]) -> str | None:
    """The first of the roles that has this spelling."""
    if "ignore" in roles and _OF_ANOTHER_COLUMN.search(name):
        return "ignore"
    found = _pattern(roles).fullmatch(key_of(name[:_LONGEST].replace("#", " no ")).replace("_", "")[:60])
    return found.lastgroup if found else None


@cache
def _pattern(roles: tuple[str, ...]) -> re.Pattern[str]:
    return re.compile("|".join(f"(?P<{role}>{SPELLINGS[role]}|{role.replace('_', '')})" for role in roles) or "(?!)")


def is_sexagesimal(units: str | None) -> bool:
    """Such as mm:ss."""
    return bool(_SEXAGESIMAL.fullmatch(units or ""))


def decay_stated(text: str) -> str | None:
    """What a heading or title says that values are corrected to: `injection`, `scan` or `none`."""
    if not (found := _DECAY.search(text)):
        return None
    if found["before"] or found["within"] or found["after"]:
        return "none"
    is_later = re.search("scan|acq|imag|measur|frame", found["reference"] or "", re.IGNORECASE)
    return "scan" if is_later else "none" if re.search("sampl|draw", found["reference"] or "") else "injection"


@lru_cache(maxsize=4096)
def split_heading(title: str) -> Heading:
    """The unit may stand in brackets or, if it is recognisable, after an underscore, a space or `in`."""
    name = re.sub(r"^(#+|//) ?(?=[^\W\d])", "", title)
    if len(name) > _LONGEST:
        return Heading(name)
    name = re.sub("[\uff01-\uff5e]", lambda wide: normalize("NFKC", wide[0]), name)
    if decay := decay_stated(name):
        name = (
            re.sub(r"[,; ]+(?=[\])])|(?<=[\[(])[,; ]+|\(\s*\)|\[\s*\]", "", _DECAY.sub("", name)).strip(" ,_-") or name
        )
    for found in reversed(list(_BRACKETS.finditer(name))):
        inside, rest = (found[1] or found[2] or "").strip(), ""
        if not parse_unit(inside) and (parts := _QUALIFIED.fullmatch(inside)) and parse_unit(parts[1]):
            inside, rest = parts[1], parts[2]
        if _is_unit(inside, square=bool(found[1]), last=found.end() == len(name)):
            bare = " ".join(f"{name[: found.start()]} {rest} {name[found.end() :]}".split())
            return Heading(bare or name, inside if inside not in ("-", "string") else None, decay)
    return Heading(*_unbracketed(name), decay)


def _is_unit(text: str, *, square: bool, last: bool) -> bool:
    """Brackets also hold such things as (left) or (L)."""
    known = text.lower() in tuple("shdg%") or (len(text) > 1 and bool(parse_unit(text))) or is_sexagesimal(text)
    return known or (last and len(text) > 1 and (square or "/" in text)) or text == "-"


def _unbracketed(title: str) -> tuple[str, str | None]:
    if len(title) > 2 and can_follow("", title):
        return title, title
    for gap in re.finditer(r" in |, ?|[_ /]", title):
        name, units = title[: gap.start()], re.sub("_per_|_(?=m?l$|cc$|g$|h$)", "/", title[gap.end() :], flags=re.I)
        if name and can_follow(name, units):
            return name, units
    first = re.match(r"[^\W\d]+", title)
    unit = parse_unit(first[0]) if first else None
    if first and unit and unit.dimensions == {("time", 1)} and role_of(title, ("elapsed",)):
        return title, first[0]  # as in: hours after injection
    return title, "%" if title.startswith("%") or title.endswith("%") else None


def can_follow(name: str, text: str) -> bool:
    """Whether this is a unit that such a column may have, although no brackets mark it."""
    unit = parse_unit(text)
    kinds = {kind for kind, _ in unit.dimensions} if unit else set()
    if kinds == {"time"} or is_sexagesimal(text):
        return bool(re.search("time|zeit|start|end|mid|dur|elapsed|^t$", name, re.IGNORECASE))
    return (
        bool(kinds & {"activity", "injected", "count rate", "counts", "equivalent dose", "SUV"})
        and text.lower() != "ci"
    )
