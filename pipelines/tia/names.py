"""What a curve's name says it is of. Only whole words count, so that Oliver is no liver."""

import re
from functools import lru_cache

_ORGANS = (
    "liver hepatic kidney renal spleen lung lesion tumor tumour metastasis metastases met node lymphnode lobe "
    "remainder rest marrow bonemarrow redmarrow bone spine vertebra bladder urine bowel intestine colon stomach gland "
    "parotid submandibular salivary lacrimal pituitary adrenal pancreas prostate heart myocardium brain muscle thigh "
    "leber niere nieren milz lunge urin foie rein poumon"
)
_THYROID = "thyroid thyroide thyroïde schilddrüse tiroide tiroides raiu"
_NEAR_THYROID = "remnant neck nodule"
_BLOOD = "blood plasma serum blut vollblut sangre sangue"
_BODY = "wb wholebody totalbody ganzkörper"
_WORDS = re.compile(r"[A-Z]+s\b|[A-Z]+(?![^\W\d_A-Z])|[^\W\d_][^\W\d_A-Z]*")
"""Runs of letters, which also end where a capital begins, as in KidneyLeft."""
_JOINED = re.compile(
    r"(?:left|right|lt|rt|both|whole|total|normal|healthy|[lr](?=kidney|lung))?(.+?)s?"
    r"(?:left|right|pool|bed|uptake|counts?|samples?|activity|(?<=kidney)[lr]|(?<=lung)[lr])?"
)
"""A word with what is often written onto it, as in leftkidney, bloodpool or lesions."""
_DIAGNOSES = ("failure", "impairment", "insufficiency", "disease")
"""The word before one of these describes the patient, as in renal failure, and not what was measured."""


def names_organ(name: str) -> bool:
    return _has_any(name, _ORGANS, _THYROID, _NEAR_THYROID)


def names_blood(name: str) -> bool:
    return _has_any(name, _BLOOD) and not names_organ(name)


def names_whole_body(name: str) -> bool:
    return _has_any(name, _BODY) or (_has_any(name, "whole total") and _has_any(name, "body"))


def names_thyroid_uptake(name: str, *, is_iodine: bool) -> bool:
    """With iodine, uptake in the neck or in no named part is the thyroid's too."""
    is_other = _has_any(name, _ORGANS, _BLOOD) or names_whole_body(name)
    return _has_any(name, _THYROID) or (is_iodine and _has_any(name, _NEAR_THYROID, "uptake") and not is_other)


def _has_any(name: str, *lists: str) -> bool:
    return any(not _words_in(name).isdisjoint(words.split()) for words in lists)


@lru_cache(maxsize=16)
def _words_in(name: str) -> frozenset[str]:
    """Each as it is written, and without what is joined to it."""
    found = [word.lower() for word in _WORDS.findall(name)]
    words = [word for word, following in zip(found, [*found[1:], ""], strict=False) if following not in _DIAGNOSES]
    return frozenset([*words, *(match[1] for match in map(_JOINED.fullmatch, words) if match)])
