"""How well the regions' curves are fitted: `aic`, and the rows of `fits.tsv`."""

import numpy as np

from tracermap.imaging.grid import Array
from tracermap.imaging.tables.write import Row
from tracermap.pipelines.pet.fitting import FittedStudy


def aic(fitted: FittedStudy) -> Array:
    """Akaike's criterion, n·ln(Σw·r²/n) + 2k, over the n frames that the model predicts. Parts in several beds add."""
    totals, has_curve = np.zeros(len(fitted.curves.names)), np.zeros(len(fitted.curves.names), bool)
    for group, predicted in zip(fitted.curves.groups, fitted.predicted, strict=True):
        measured = group.curves.values
        # The weights come from the curve alone, so that they are the same for every method and in every table.
        weights = np.column_stack([group.curves.timing.fit_weights(curve) for curve in measured.T])
        used = np.isfinite(predicted) & (weights > 0)
        count, squares = used.sum(axis=0), np.sum(weights * (measured - predicted) ** 2, axis=0, where=used)
        parameters = fitted.model.parameter_count
        criterion = count * np.log(squares / count) + 2 * parameters
        totals[group.rows] += np.where((count > parameters) & (squares > 0), criterion, np.nan)
        has_curve[group.rows] = True
    return np.where(has_curve, totals, np.nan)


def fit_rows(fitted: FittedStudy) -> list[Row]:
    """A row for each region and frame, with times in seconds from injection."""
    rows = [list[Row]() for _ in fitted.curves.names]
    columns = ("frame_start", "frame_end", "measured", "fitted")
    for fits in fitted.region_fits:
        seconds = np.round(60 * np.array([fits.frames.start, fits.frames.end]), 6)
        for row, measured, predicted in zip(fits.rows.tolist(), fits.measured.T, fits.predicted.T, strict=True):
            rows[row] += [
                {"region": fitted.curves.names[row], **dict(zip(columns, values, strict=True))}
                for values in np.transpose([*seconds, measured, predicted]).tolist()
            ]
    return [row for region in rows for row in region]
