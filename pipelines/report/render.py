"""From a result to its page. The drawing code is imported only when a page is wanted."""

from tracermap.pipelines.results.base import Result
from tracermap.pipelines.results.dose import DoseResult
from tracermap.pipelines.results.pet import PetResult
from tracermap.pipelines.results.tia import TiaResult


def render_result(result: Result) -> str:
    from tracermap.pipelines.report import dose, pet, tia
    from tracermap.pipelines.report.page import render

    match result:
        case PetResult():
            return render(pet.pet_page(result), result.record)
        case TiaResult():
            return render(tia.tia_page(result), result.record)
        case DoseResult():
            return render(dose.dose_page(result), result.record)
    raise TypeError(f"{type(result).__name__} has no page")
