"""Serial SPECT of ellipsoids that each move their own way. It shares no code with the product."""

from dataclasses import dataclass, field

import nibabel
import numpy as np
from scipy import ndimage

SHAPE, MM, FWHM, INJECTED_KBQ = (56, 42, 60), 5.0, 13.0, 7.4e6
AFFINE = nibabel.affines.from_matvec(np.eye(3) * MM, -(np.array(SHAPE) - 1) / 2 * MM)
ORGANS = {  # centre and half-axes in mm; kBq/mL, effective half-life, and the half-time of uptake in hours
    "body": ((0, 0, 0), (128, 92, 140), (14, 45, 0.01)),
    "liver": ((45, 5, 50), (65, 60, 50), (140, 75, 0.8)),
    "spleen": ((-80, -25, 50), (24, 34, 40), (400, 70, 1.5)),
    "kidney": ((-50, -40, -45), (25, 23, 45), (450, 50, 0.8)),
    "liver lesion": ((55, 15, 55), (15, 15, 15), (1800, 110, 3)),
    "node": ((15, 30, -45), (10, 10, 10), (2000, 120, 3)),
    "small node": ((66, -8.5, -71), (8, 8, 8), (2400, 100, 4)),
}
HOT = list(ORGANS)[1:]


def _shares(organs, moves):
    """How much of each voxel each organ fills. Later ones cover earlier ones."""
    axes = np.ix_(*[(np.arange(2 * n, dtype="f4") - n + 0.5) * MM / 2 for n in SHAPE])
    labels = np.zeros([2 * n for n in SHAPE], "u1")
    for label, (name, (centre, size, _)) in enumerate(organs.items(), start=1):
        centre = np.add(centre, moves.get(name, 0))
        labels[sum(((axis - c) / s) ** 2 for axis, c, s in zip(axes, centre, size, strict=True)) < 1] = label
    corners = [labels[i::2, j::2, k::2] for i, j, k in np.ndindex(2, 2, 2)]
    return {name: np.mean([c == n for c in corners], axis=0, dtype="f4") for n, name in enumerate(organs, start=1)}


@dataclass
class Study:
    """`moves` has, for each scan, how far some organs lie from their places."""

    hours: tuple = (4, 24, 96, 168)
    moves: tuple = ({}, {}, {}, {})
    organs: dict = field(default_factory=lambda: ORGANS)
    counts: float = 1.0
    seed: int = 0
    fwhm: float = FWHM

    def __post_init__(self):
        self.shares = [_shares(self.organs, moves) for moves in self.moves[: len(self.hours)]]
        rng = np.random.default_rng(self.seed)
        self.scans = [self._noisy(self.clean(n), rng) for n in range(len(self.hours))]

    @classmethod
    def moving(cls, millimetres, seed=0, **more):
        rng = np.random.default_rng(seed)
        ways = [{name: rng.normal(size=3) for name in HOT} for _ in range(3)]
        moves = [{name: millimetres * way / np.linalg.norm(way) for name, way in each.items()} for each in ways]
        return cls(moves=({}, *(each | {"liver lesion": each["liver"]} for each in moves)), seed=seed, **more)

    def level(self, name, hour):
        size, late, early = self.organs[name][2]
        return size * (0.5 ** (hour / late) - 0.5 ** (hour / early))

    def clean(self, scan, posed_as=None):
        shares = self.shares[scan if posed_as is None else posed_as]
        # Sampling changes a small organ's volume with its place, which must not change its activity.
        amounts = {name: self.level(name, self.hours[scan]) * self.shares[0][name].sum() for name in shares}
        image = sum(share / share.sum() * amounts[name] for name, share in shares.items())
        return ndimage.gaussian_filter(image, self.fwhm / 2.355 / MM)

    def _noisy(self, clean, rng):
        noise = rng.poisson(clean * self.counts / 4) * 4 / self.counts - clean if self.counts else 0 * clean
        return (clean + ndimage.gaussian_filter(noise, 0.5)).astype("f4")

    def contour(self, name, scan=0):
        """A voxel goes to the organ that fills most of it, and on a tie to the later one."""
        shares = self.shares[scan]
        largest = np.argmax([*reversed(shares.values()), 1 - sum(shares.values())], axis=0)
        return largest == list(reversed(shares)).index(name)

    def regions(self, folder, masks=None, scan=0, name="regions"):
        """The path of a label map with its names."""
        masks = masks or {organ: self.contour(organ, scan) for organ in self.organs if organ != "body"}
        labels = np.zeros(SHAPE, "u1")
        for label, mask in enumerate(masks.values(), start=1):
            labels[mask] = label
        rows = "".join(f"{label}\t{organ}\n" for label, organ in enumerate(masks, start=1))
        (folder / f"{name}.tsv").write_text(f"index\tname\n{rows}")
        nibabel.save(nibabel.Nifti1Image(labels, AFFINE), folder / f"{name}.nii")
        return folder / f"{name}.nii"

    def tiac(self, name):
        """The organ's own, in hours."""
        size, late, early = self.organs[name][2]
        return size * (late - early) / np.log(2) * self.shares[0][name].sum() * MM**3 / 1000 / INJECTED_KBQ

    def blurred_tiac(self, name):
        """What a perfect fit of each voxel would put within the organ's contour."""
        image = sum(share * self.tiac(organ) / share.sum() for organ, share in self.shares[0].items())
        return ndimage.gaussian_filter(image, self.fwhm / 2.355 / MM)[self.contour(name)].sum()

    def held(self, mask, scan):
        """The MBq that a scan would show within a mask, had nothing moved."""
        return self.clean(scan, posed_as=0)[mask].sum() * MM**3 / 1e6

    @property
    def options(self):
        return {
            "source": [nibabel.Nifti1Image(scan, AFFINE) for scan in self.scans],
            "times": [f"{hour}h" for hour in self.hours],
            "activity": "7400MBq",
            "nuclide": "Lu-177",
            "units": "kBq/mL",
            "decay_corrected_to": "scan",
            "no_report": True,
        }


def by_region(result):
    return {row["region"]: row for row in result.table}


def readings(result, name):
    return np.array([row[f"{name} [MBq]"] for row in result.tables["curves"]], float)
