"""`train`: a model file for a nuclide, a schedule and a prior."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from tracermap.dosimetry.time_activity.agents import priors_from
from tracermap.dosimetry.time_activity.ml_paper import Published
from tracermap.dosimetry.time_activity.ml_training import FOR_CURVES, Prototypes
from tracermap.dosimetry.time_activity.ml_voxels import voxel_prototypes
from tracermap.dosimetry.time_activity.study import Kind, TherapyStudy
from tracermap.imaging.errors import InputError
from tracermap.pipelines.options.job import Request, require
from tracermap.pipelines.results.publish import Destination, LooseFiles
from tracermap.pipelines.running import attributed_to
from tracermap.pipelines.train.model_files import TrainedArrays, is_model, prior_settings, write_model
from tracermap.pipelines.train.options import TrainOptions


@dataclass(frozen=True)
class Trained:
    path: str
    description: dict[str, Any]
    warnings: tuple[str, ...] = ()

    def summary(self) -> str:
        times = ", ".join(f"{hours:g}" for hours in self.description["times_h"])
        return f"Wrote the model: {self.description['method']} for {self.description['nuclide']} at {times} h"


def run(request: Request[TrainOptions]) -> Trained:
    options = request.options
    nuclide, hours = require(options.nuclide, "--nuclide"), np.sort(require(options.times, "--times"))
    path = Path(require(options.out, "-o FILE"))
    if options.agent and (options.prior or options.method != "ml"):
        raise InputError("--agent", "it chooses a built-in prior of ml. Leave out either it, or --prior and --method.")
    with attributed_to("--agent"):
        settings = prior_settings(nuclide.name, options.agent, options.prior)
    if path.is_dir():
        raise InputError(path, "it is a folder, and a model is one file. Choose another name.")
    description = {"method": options.method, "nuclide": nuclide.name, "times_h": hours.tolist(), "priors": settings}
    description["agent"] = options.agent
    destination = Destination(path.parent, options.writing.overwrite, path.name, LooseFiles([path.name], is_model))
    trained = TrainedArrays()
    with attributed_to(options.prior or "--times"), destination:
        study = TherapyStudy([], np.log(2) / nuclide.half_life * 3600, priors_from(settings), trained)
        if options.method == "ml-paper":
            Published.trained(study, hours)
        else:
            for prior in study.priors.values():
                Prototypes.trained(trained, prior.families_for(hours), study.decay_rate, hours, FOR_CURVES)
            voxel_prototypes(study, study.priors[Kind.ORGAN].families, hours)
        inputs = [Path(options.prior)] if options.prior else []
        destination.publish(lambda folder: write_model(folder / path.name, description, trained.held), inputs)
    return Trained(str(options.out), description)
