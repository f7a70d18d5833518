"""What `pet`, `tia` and `dose` share: running on the engine, and delivering the result."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

from tracermap.imaging.errors import InputError
from tracermap.imaging.series import Series
from tracermap.kinetics.core.contract import Model
from tracermap.kinetics.core.errors import ModelError
from tracermap.pipelines.engine.scheduler import Engine
from tracermap.pipelines.network.sending import send_output, sender_for
from tracermap.pipelines.network.summary import add_summary
from tracermap.pipelines.options.declaration import flag
from tracermap.pipelines.options.extras import naming_extras
from tracermap.pipelines.options.groups import Products
from tracermap.pipelines.options.job import Request
from tracermap.pipelines.options.methods import Method
from tracermap.pipelines.report.render import render_result
from tracermap.pipelines.results.base import Delivery, Result, publish
from tracermap.pipelines.results.checks import STATUSES, Outcome, note_check
from tracermap.pipelines.results.naming import Naming
from tracermap.pipelines.results.publish import Destination
from tracermap.pipelines.results.record import Record
from tracermap.pipelines.results.text import setting_text

AnyResult = TypeVar("AnyResult", bound=Result)


def deliver(
    request: Request[Any], compute: Callable[[Any, Engine, Record], AnyResult], naming: Naming | None = None
) -> AnyResult:
    """Run a job, and write its result if it has somewhere to go."""
    options, naming = request.options, naming or Naming()
    sender = sender_for(options.products.sending, options.out)

    def computed() -> AnyResult:
        with naming_extras(), Engine(options.computing, quiet=options.writing.quiet) as engine:
            return compute(options, engine, Record.of(request))

    if options.out is None:
        return computed()
    with Destination(options.out, options.writing.overwrite, naming.record) as destination:
        result = computed()
        publish(result, destination, naming)
    result.record.warn(*destination.warnings)
    if sender is not None:
        result.record.note(sent=send_output(sender, Path(options.out, naming.record)))
    return replace(result, saved_to=os.fspath(options.out))


def delivery_for(products: Products, series: Series | None, engine: Engine) -> Delivery:
    """`series` is the scan that the maps lie on, if there is one."""
    is_sent = products.sending.send is not None
    if products.wants_dicom and (series is None or series.dicom is None):
        option = "--send" if is_sent else "--dicom-out"
        raise InputError(option, "the input is not DICOM, so there is no study to add to. Leave the option out.")
    return Delivery(
        None if products.no_report else render_result,
        series if products.wants_dicom else None,
        engine.workers,
        add_summary if is_sent else None,
    )


@contextmanager
def attributed_to(source: object) -> Iterator[None]:
    """The mathematics knows no files and no flags, so its refusals get them here."""
    try:
        yield
    except ModelError as error:
        options = f" See {' and '.join(map(flag, error.settings))}." if error.settings else ""
        raise InputError(source, f"{error}{options}") from None


def note_model(record: Record, model: Model[Any], method: Method) -> None:
    """Record the method's sentence, what it used for the whole study, and the options that it had no use for."""
    record.step(model.summary, model.citation)
    record.warn(*model.warnings)
    if model.warnings:
        note_check(record, STATUSES, Outcome.WARNED)
    for name, setting in model.settings.items():
        if name not in method.changed:
            record.set(name, setting_text(setting) if setting.units else setting.value, setting.origin)
        if setting.title:
            record.step(f"{setting.title} was {setting_text(setting)}.")
    for name in sorted(method.changed - method.options.keys()):
        record.forget(name)
        record.warn(f"{model.title} has no use for {flag(name)} here, so it was ignored.")
