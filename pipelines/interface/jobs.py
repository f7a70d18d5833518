"""Every job by the name of its command, in the order in which users meet them."""

from typing import Any

from tracermap.pipelines.cohort.options import BIDS
from tracermap.pipelines.demo.options import DEMO
from tracermap.pipelines.dose.options import DOSE
from tracermap.pipelines.export.options import CONVERT, TACS
from tracermap.pipelines.inspection.options import INSPECT
from tracermap.pipelines.node.options import SERVE
from tracermap.pipelines.options.job import Job
from tracermap.pipelines.pet.options import PET
from tracermap.pipelines.tia.options import TIA
from tracermap.pipelines.train.options import TRAIN

_ALL: tuple[Job[Any], ...] = (DEMO, INSPECT, CONVERT, TACS, PET, TIA, TRAIN, DOSE, BIDS, SERVE)
JOBS = {job.name: job for job in _ALL}
