"""Time one peer in memory. This runs in the peer's own environment: python peers.py NAME FOLDER"""

import sys
import time
from pathlib import Path

import numpy as np


def petpal(study):
    from petpal.kinetic_modeling.parametric_images import generate_parametric_images_with_graphical_method as fit

    image, minutes, plasma = study["image"].astype(float), study["seconds"].mean(axis=1) / 60, study["plasma"]
    return lambda: fit(minutes, plasma, image, 30.0, "logan"), image[..., 0].size


def niftypad(study):
    from niftypad import basis, models

    seconds, curves = study["seconds"], study["curves"][:2000].astype(float)
    reference = np.interp(np.arange(seconds.max()), seconds.mean(axis=1), curves.mean(axis=0))
    bases = basis.make_basis(reference, seconds.T, beta_lim=[0.01 / 60, 0.3 / 60], n_beta=128)
    return lambda: [models.srtmb_basis(curve, bases) for curve in curves], len(curves)


def pytheranostics(study):
    from doodle.fits.fits import fit_tac

    def fit():
        for readings in study["readings"][:100]:
            try:
                fit_tac(hours, readings / readings.max(), np.log(2) / 159.5, 2)
            except RuntimeError:  # it did not converge, which took its time too
                continue

    hours = study["hours"]
    return fit, 100


if __name__ == "__main__":
    run, count = globals()[sys.argv[1]](dict(np.load(Path(sys.argv[2], "study.npz"))))
    run()
    began = time.process_time()
    run()
    print(count / (time.process_time() - began))
