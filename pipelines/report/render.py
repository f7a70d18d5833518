"""From a result to its page, or its view in a notebook. The drawing code is imported only when one is wanted."""

from importlib import import_module
from types import ModuleType

import numpy as np

from tracermap.pipelines.results.base import Result

_NOTEBOOK_CHARTS = 6


def render_result(result: Result) -> str:
    from tracermap.pipelines.report.page import render

    with np.errstate(all="ignore"):
        return render(_kind(result).page(result))


def render_for_notebook(result: Result) -> str:
    """The summary with the maps or, for a table, the first fits."""
    from tracermap.pipelines.report.page import render_fragment
    from tracermap.pipelines.report.pictures import map_picture
    from tracermap.pipelines.report.summary import summarize

    with np.errstate(all="ignore"):
        scene = _kind(result).scene_of(result)
        pictures = [map_picture(scene, layer) for layer in scene.layers.values()] if scene else []
        charts = [] if scene else _kind(result).charts_of(result)[:_NOTEBOOK_CHARTS]
        return render_fragment(summarize(result), pictures, charts)


def _kind(result: Result) -> ModuleType:
    """Each job's module here has `page`, `scene_of` and `charts_of`."""
    return import_module(f"{__package__}.{result.command}")
