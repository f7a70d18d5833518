"""Values that the user gives by a region's name, and the greatest activity within limits of dose."""

import re
from collections.abc import Sequence

from tracermap.imaging.errors import InputError
from tracermap.imaging.tables.headings import key_of
from tracermap.imaging.tables.write import Row

WHOLE_BODY = "whole_body"
REMAINDER = "remainder"
_SYNONYMS = {
    WHOLE_BODY: r"(whole|total)_?body|wb|body",
    REMAINDER: r"(remainder|rest)(_?of)?(_?the)?(_?body)?|rob",
}


def plain_name(name: str) -> str:
    """The same for Kidneys and kidney, and for the usual names of the whole body."""
    key = key_of(name)
    return next((plain for plain, pattern in _SYNONYMS.items() if re.fullmatch(pattern, key)), key.removesuffix("s"))


def by_region(given: Sequence[tuple[str, float]], regions: Sequence[str], option: str) -> dict[str, float]:
    """The values by their regions' own names."""
    values: dict[str, float] = {}
    for name, value in given:
        matches = [each for each in regions if each == name] or [
            each for each in regions if plain_name(each) == plain_name(name)
        ]
        if len(matches) != 1:
            names = ", ".join(regions[:40]) + ", …" * (len(regions) > 40)
            raise InputError(option, f"{name!r} is not the name of one region. Choose from: {names}.")
        if values.setdefault(matches[0], value) != value:
            raise InputError(option, f"{name!r} is given twice, with different values. Give it once.")
    return values


def with_greatest_activities(table: list[Row], limits: Sequence[tuple[str, float]]) -> list[Row]:
    """A limit that could not be applied would leave an activity that looks safe, so it stops the run."""
    grays = by_region(limits, [row["region"] for row in table], "--limit")
    rows = []
    for row in table:
        if (gray := grays.get(row["region"])) is not None:
            if not row.get("gy_per_gbq", 0) > 0:
                raise InputError(
                    "--limit",
                    f"{row['region']} has no dose for each GBq. That needs a dose there, the injected activity "
                    "(see --activity), and one nuclide in all cycles.",
                )
            row = row | {"max_activity_gbq": gray / row["gy_per_gbq"]}
            if row.get("mean_dose_pvc_gy", 0) > 0:
                row["max_activity_pvc_gbq"] = row["max_activity_gbq"] * row["mean_dose_gy"] / row["mean_dose_pvc_gy"]
        rows.append(row)
    return rows
