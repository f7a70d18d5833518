"""The patient's details taken out of a header's free text, such as the name of a structure or of a series."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from functools import lru_cache
from pathlib import Path

_STAND_IN = "[patient]"
_COMMON_WORDS = """
    left right upper lower long short small large low high hot cold white gray grey black brown matter whole total
    head neck hand arm leg hip foot back chest body skin bone marrow blood heart aorta brain cortex pons lobe lung liver
    kidney kidneys spleen bladder colon gland thyroid prostate organ tumor tumour lesion node region mask reference
    background sphere spheres cylinder insert water air phantom nema test patient anonymous anon unknown none
    pet spect fdg psma dose scan static dynamic van von der den del the and
    sub ses seg roi voi label labels masks lesions gtv ctv ptv ctx ref tissue muscle fat pool wall
    adrenal atrium artery vein vena cava portal carotid iliac pulmonary ventricle myocardium pancreas stomach bowel
    duodenum gallbladder esophagus trachea parotid submandibular salivary lacrimal urinary vertebra vertebrae rib femur
    humerus sacrum skull spinal cord gluteus cerebellum cerebellar cerebral striatum caudate putamen pallidum thalamus
    hippocampus amygdala insula cingulate frontal parietal temporal occipital brainstem anterior posterior middle
"""
"""Names of people and of phantoms that are also the words of regions and protocols."""
_COMMON = frozenset(_COMMON_WORDS.split())
_LETTER = r"[^\W\d_]"
_WORD_START, _WORD_END = rf"(?:(?<!{_LETTER})|(?<=[a-z])(?=[A-Z]))", rf"(?:(?!{_LETTER})|(?<=[a-z])(?=[A-Z]))"
_TOKEN = rf"{_LETTER}(?:(?!(?<=[a-z])[A-Z]){_LETTER}){{2,}}|\d{{4,}}"
"""A word, also of CamelCase, or a long number."""


def redacted(text: str, name: str, identifier: str, birth_date: str) -> str:
    """In any letter case, with or without accents and separators, and also within longer words.

    A common or very short word counts only beside another part of the name, so Mr White keeps his white matter.
    """
    telling, doubtful = _patterns(name, identifier, birth_date)
    text = unicodedata.normalize("NFC", text)
    plain = _unaccented(text)
    spans = [found.span() for pattern in telling for found in pattern.finditer(plain)]
    others = [[found.span() for found in pattern.finditer(plain)] for pattern in doubtful]
    is_short_name = len(others) > 1 and all(others) and not _COMMON.issuperset(_words(name))
    if spans or is_short_name:
        spans += [span for each in others for span in each]
    hidden = {index for span in spans for index in range(*span)}
    return "".join(c if i not in hidden else "" if i - 1 in hidden else _STAND_IN for i, c in enumerate(text))


def name_from_file(name: str, neighbours: Sequence[str], folder: Path) -> str:
    """A region's name from its file's, such as `liver` from `Smith_liver`, where no header says who the patient is.

    A word or number is not about the region if all its `neighbours` have it, or a folder above them does.
    """

    def tokens(text: str) -> set[str]:
        return {token.lower() for token in re.findall(_TOKEN, text)}

    shared = set.intersection(*map(tokens, neighbours)) if len(neighbours) > 1 else set()
    telling = (shared | tokens(str(folder))) - _COMMON

    def kept(found: re.Match[str]) -> str:
        return "" if found[0].lower() in telling or (found[0].isdigit() and len(found[0]) > 4) else found[0]

    rest = re.sub(_TOKEN, kept, name)
    return name if rest == name else re.sub(r"([\W_])[\W_]+", r"\1", rest).strip(" _-.,")


@lru_cache(maxsize=16)
def _patterns(name: str, identifier: str, birth_date: str) -> tuple[list[re.Pattern[str]], list[re.Pattern[str]]]:
    """Those that show the patient by themselves, and those that do not."""
    telling, doubtful = list[str](), list[str]()
    # The letters of an ID such as MRN-73519 or LU177-02 are shared by many patients.
    for word in dict.fromkeys(_words(name) + [w for w in _words(identifier) if len(w) > 4 or identifier.isalpha()]):
        spelt = "(?i:{})".format(re.sub("ss|ß", "(?:ss|ß)", re.sub("([aou])e?", r"\1e?", word)))
        is_ideographic = word == word.upper()
        if is_ideographic or (len(word) > 4 and word not in _COMMON):
            telling.append(spelt)
        else:
            (telling if len(word) > 2 and word not in _COMMON else doubtful).append(_WORD_START + spelt + _WORD_END)
    codes = [identifier, *re.split(r"[\^\s=,]+", name), *re.findall(r"\d{5,}", f"{identifier} {name}")]
    for parts in (re.findall(rf"{_LETTER}+|\d+", _unaccented(code)) for code in codes):
        length = len("".join(parts))
        if any(part.isdigit() and part.strip("0") for part in parts) and length > (2 if len(parts) > 1 else 3):
            telling.append(_code(parts))
    if date := re.fullmatch(r"(\d{4})\D?(\d\d)\D?(\d\d)", birth_date):
        telling += [_code(date.group(*order)) for order in ((1, 2, 3), (3, 2, 1), (2, 3, 1))]
    return [*map(re.compile, telling)], [*map(re.compile, doubtful)]


def _code(parts: Iterable[str]) -> str:
    """Letters and numbers, with any separators between them. A long number may lose its leading zeros."""
    numbers = (re.sub(r"^0*(?=[1-9]\d{3})", "0*", part) for part in parts)
    return r"(?<!\d)(?i:{})(?!\d)".format(r"[\W_]*".join(numbers))


def _words(text: str) -> list[str]:
    return re.findall(rf"{_LETTER}{{2,}}", _unaccented(unicodedata.normalize("NFC", text)).lower())


def _unaccented(text: str) -> str:
    """Letter for letter, so that places in it are places in the text."""
    return "".join(base if (base := unicodedata.normalize("NFD", c)[0]).isascii() else c for c in text)
