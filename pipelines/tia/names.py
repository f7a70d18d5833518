"""What a curve's name says it is of. Only whole words count, so that Oliver is no liver."""

import re
from functools import lru_cache

_ORGANS = (
    "liver hepatic kidney renal spleen lung lesion tumor tumour metastasis metastases met node lobe "
    "remainder rest marrow bone spine vertebra bladder urine bowel intestine colon stomach gland parotid submandibular "
    "salivary lacrimal pituitary adrenal pancreas prostate heart myocardium brain muscle thigh nodule"
)
_THYROID = "thyroid remnant neck raiu"
_BLOOD = "blood plasma serum"
_WORDS = re.compile(r"[A-Z]+s\b|[A-Z]+(?![^\W\d_A-Z])|[^\W\d_][^\W\d_A-Z]*")
"""Runs of letters, which also end where a capital begins, as in KidneyLeft."""


def names_organ(name: str) -> bool:
    return _has_any(name, f"{_ORGANS} {_THYROID}")


def names_blood(name: str) -> bool:
    return _has_any(name, _BLOOD) and not names_organ(name)


def names_whole_body(name: str) -> bool:
    return _has_any(name, "wb wholebody totalbody") or (_has_any(name, "whole total") and _has_any(name, "body"))


def names_thyroid_uptake(name: str) -> bool:
    """Uptake that names no other part is the thyroid's."""
    is_other = _has_any(name, f"{_ORGANS} {_BLOOD}") or names_whole_body(name)
    return _has_any(name, _THYROID) or (_has_any(name, "uptake") and not is_other)


def _has_any(name: str, words: str) -> bool:
    return not _words_in(name).isdisjoint(words.split())


@lru_cache(maxsize=16)
def _words_in(name: str) -> frozenset[str]:
    """With the singular of each."""
    found = [word.lower() for word in _WORDS.findall(name)]
    return frozenset([*found, *(word.removesuffix("s") for word in found)])
