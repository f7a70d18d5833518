"""Numbers as people type them."""

import re
from collections.abc import Iterable
from unicodedata import normalize

MISSING = {"", "n/a", "na", "n.a.", "nan", "nat", "<na>", "#n/a", "null", "none", ".", "-", "--", "–", "—"}
MISSING |= {"missing", "missed", "not done", "not measured", "no sample", "clotted", "haemolysed", "hemolyzed"}
MISSING |= {"hemolysed", "lost", "failed", "not taken", "not available", "no data"}
_BELOW_LIMIT = re.compile(
    r"[<≤] ?(l?l[o.]?[dq]|mda|[dq]l|[\d.,]+(e-?\d+)?%?)|b(l?[lo]q|ql|dl|ld)|n\.?d\.?|below l?lo[dq]"
)
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}([.,])\d{3}(\1\d{3})*")
_MARKED = re.compile(r"[-+]?[\d ]*\d[.,][\d.,]+(e[-+]?\d+)?", re.IGNORECASE)
_DOTTED_DATE = re.compile(r"\d\d?\.\d\d?\.\d+|\d{4}\.\d\d?\.\d\d?")
_PLAIN = str.maketrans({"−": "-", "'": None, "’": None, "\u00a0": None, "\u202f": None, "%": None})
_QUANTITY = re.compile(r"[-+−<]? ?[.,]?\d[\d.,．'’ ]*+(?:e[-+]?\d+)?(?: ?± ?[\d.,]+)? ?(.*)", re.IGNORECASE)
_SUMMARY = re.compile(r"((grand |sub)?total|sum|mean|average|median|sd|min|max|auc):?", re.IGNORECASE)
_DEVIATION = re.compile(r"(?:±|\+/-) ?[\d.,]+")
_STARTS_AS_NUMBER = re.compile(r"[-+−<]? ?[.,]?\d")


def starts_as_number(cell: str) -> bool:
    """As numbers, quantities, clock times and most dates do."""
    return bool(_STARTS_AS_NUMBER.match(cell))


def is_below_limit(cell: str) -> bool:
    """Such as <LOD, BLQ or <0.01."""
    return bool(_BELOW_LIMIT.fullmatch(cell.lower()))


def is_summary(cell: str) -> bool:
    """Whether it heads a row that sums up the others."""
    return bool(_SUMMARY.fullmatch(cell))


def unit_after(cell: str) -> str:
    """Of a quantity such as 7,400 MBq or 80 ± 3 MBq."""
    found = _QUANTITY.fullmatch(cell)
    return found[1] if found else ""


def is_word(cell: str) -> bool:
    return not (starts_as_number(cell) or cell.lower() in MISSING or is_below_limit(cell))


def plain(cell: str) -> str:
    """Without the signs and spaces that only group its digits, and without the deviation in 1.2 ± 0.3."""
    mean = _DEVIATION.sub("", normalize("NFKC", cell))
    return re.sub(r"(?<=\d) (?=\d{3}(?!\d))", "", mean.translate(_PLAIN)).strip()


def decimal_mark(text: str) -> str | None:
    """None where the number alone cannot tell, as in 1,234."""
    if grouped := _GROUPED.fullmatch(text):
        return None if not grouped[2] else "." if grouped[1] == "," else ","
    mark = "," if text.rfind(",") > text.rfind(".") else "."
    whole = text.rpartition(mark)[0]
    other = "." if mark == "," else ","
    return mark if other not in whole or _GROUPED.fullmatch(whole) else "?"


def decimal_marks(cells: Iterable[str]) -> set[str]:
    """Those that these cells clearly use."""
    texts = (part.strip() for cell in cells for part in cell.translate(_PLAIN).split("±"))
    numeric = (text for text in texts if _MARKED.fullmatch(text) and not _DOTTED_DATE.fullmatch(text))
    return {mark for text in numeric if (mark := decimal_mark(text))}


def to_float(text: str, mark: str) -> float:
    """NaN for what is not a number."""
    try:
        return float("nan" if "_" in text else text.replace("," if mark == "." else ".", "").replace(",", "."))
    except ValueError:
        return float("nan")
