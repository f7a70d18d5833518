"""GATE's dose for a folder's `tia.nii.gz` and `ct.nii.gz`. Run it with a Python that has opengate:

    python benchmarks/gate_dose.py FOLDER Z A DECAYS

It writes `truth_dose.nii.gz` and `truth_dose_sd.nii.gz` in Gy, and prints the CPU-seconds that GATE took.
Voxels are air, or water or cortical bone at the CT's density to within 4%.
"""

import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import opengate as gate
import SimpleITK as sitk

UNITS = gate.g4_units
WATER = {"H": 0.111894, "O": 0.888106}
BONE = {
    "H": 0.047234,
    "C": 0.14433,
    "N": 0.04199,
    "O": 0.446196,
    "Mg": 0.0022,
    "P": 0.10497,
    "S": 0.00315,
    "Ca": 0.20993,
}


def materials(simulation, hounsfield):
    """Labels for the voxels, each one's density, and GATE's table from label to material."""
    density = np.interp(hounsfield, [-1000, 0, 40, 1500, 3000], [0.0012, 1, 1.04, 1.92, 2.8])
    _, labels = np.unique(np.round(np.log(np.maximum(density, 0.02)) / 0.04), return_inverse=True)
    means = np.bincount(labels.ravel(), density.ravel()) / np.bincount(labels.ravel())
    for label, value in enumerate(means):
        bone = np.clip((value - 1.08) / 0.84 * 1.92 / value, 0, 1)
        shares = {name: bone * share + (1 - bone) * WATER.get(name, 0) for name, share in BONE.items()}
        shares = {name: share for name, share in shares.items() if share}
        simulation.volume_manager.material_database.add_material_weights(
            f"tissue{label}", list(shares), list(shares.values()), value * UNITS.g_cm3
        )
    labels = labels.reshape(density.shape)
    return labels, means[labels], [[label - 0.5, label + 0.5, f"tissue{label}"] for label in range(len(means))]


def main(folder, z, a, decays, scratch):
    tia = sitk.ReadImage(folder / "tia.nii.gz")
    activity, spacing = sitk.GetArrayFromImage(tia), tia.GetSpacing()
    simulation = gate.Simulation()
    simulation.output_dir, simulation.random_seed, simulation.verbose_level = scratch, 1, gate.logger.NONE
    simulation.world.size, simulation.world.material = [3 * UNITS.m] * 3, "G4_Galactic"
    labels, density, table = materials(simulation, sitk.GetArrayFromImage(sitk.ReadImage(folder / "ct.nii.gz")))
    for name, values in (("labels", labels), ("activity", activity)):
        image = sitk.GetImageFromArray(values.astype("f4"))
        image.SetSpacing(spacing)
        sitk.WriteImage(image, scratch / f"{name}.mhd")
    patient = simulation.add_volume("Image", "patient")
    patient.image, patient.material, patient.voxel_materials = str(scratch / "labels.mhd"), "G4_AIR", table
    physics = simulation.physics_manager
    physics.physics_list_name, physics.enable_decay = "G4EmStandardPhysics_option4", True
    physics.set_production_cut("world", "all", 0.1 * UNITS.mm)
    source = simulation.add_source("VoxelSource", "source")
    source.attached_to, source.image, source.particle = patient.name, str(scratch / "activity.mhd"), f"ion {z} {a}"
    source.n, source.energy.mono, source.direction.type = decays, 0, "iso"
    scorer = simulation.add_actor("DoseActor", "dose")
    scorer.attached_to, scorer.size, scorer.spacing = patient.name, list(tia.GetSize()), list(spacing)
    scorer.hit_type, scorer.edep_uncertainty.active, scorer.output_filename = "random", True, "dose.mhd"
    began = time.process_time()
    simulation.run()
    seconds = time.process_time() - began

    mev, relative = (
        sitk.GetArrayFromImage(sitk.ReadImage(each.get_output_path()))
        for each in (scorer.edep, scorer.edep_uncertainty)
    )
    gray = mev * 1.602176634e-13 / decays * activity.sum(dtype=float) * 3.6e9 / (density * 1e-3)
    for name, values in (("truth_dose", gray), ("truth_dose_sd", gray * relative)):
        image = sitk.GetImageFromArray(values.astype("f4"))
        image.CopyInformation(tia)
        sitk.WriteImage(image, folder / f"{name}.nii.gz")
    print(seconds)


if __name__ == "__main__":
    with TemporaryDirectory() as temporary:
        main(Path(sys.argv[1]), *map(int, sys.argv[2:]), Path(temporary))
