"""One tiny F-18 study, written the way each scanner and tool would. Nothing here uses tracermap.

Arrays are (frames, z, y, x). `VALUES` are in Bq/mL, corrected to injection, and `START` counts from injection.
"""

import json
from copy import deepcopy
from datetime import datetime, timedelta

import nibabel
import numpy as np
from pydicom import Dataset, FileMetaDataset, uid

SHAPE = (6, 7, 8)
AFFINE = nibabel.affines.from_matvec(np.diag([3.0, 4, 5]), [-10.5, -12, -12.5])
START, DURATION = np.array([120.0, 180, 420]), np.array([60.0, 240, 600])
VALUES = np.random.default_rng(0).uniform(2000, 9000, (3, *SHAPE)) * np.arange(1, 7)[:, None, None]
INJECTION = datetime(2024, 3, 1, 10)
HALF_LIFE, ACTIVITY, WEIGHT = 6586.2, 3.5e8, 70
RATE = np.log(2) / HALF_LIFE
NAME, IDENTIFIER = "Quixote^Alonso", "MRN-73519"
TO_LPS = np.diag([-1.0, -1, 1, 1])


def item(**attributes):
    dataset = Dataset()
    for keyword, value in attributes.items():
        setattr(dataset, keyword, value)
    return dataset


def identifier(*words):
    """Seeded, so that the stored files come out the same each time."""
    return uid.generate_uid(entropy_srcs=[str(word) for word in words])


def decimals(values):
    return [f"{value:.8g}" for value in np.ravel(values)]


def stamp(moment):
    return moment.strftime("%Y%m%d%H%M%S.%f")


def average_time(duration):
    return np.log(RATE * duration / -np.expm1(-RATE * duration)) / RATE


def header(storage_class, modality, series=1, injection=INJECTION, **more):
    dataset = item(
        SOPClassUID=storage_class,
        SOPInstanceUID=identifier(storage_class, series),
        StudyInstanceUID=identifier("study"),
        SeriesInstanceUID=identifier("series", modality, series),
        FrameOfReferenceUID=identifier("frame"),
        SeriesNumber=series,
        Modality=modality,
        PatientName=NAME,
        PatientID=IDENTIFIER,
        PatientBirthDate="19470929",
        PatientSex="M",
        PatientWeight=WEIGHT,
        StudyDate=stamp(injection)[:8],
        StudyTime="090000",
        StudyID="1",
        AccessionNumber="",
        RadiopharmaceuticalInformationSequence=[
            item(
                RadiopharmaceuticalStartDateTime=stamp(injection),
                RadiopharmaceuticalStartTime=stamp(injection)[8:],
                RadionuclideTotalDose=ACTIVITY,
                RadionuclideHalfLife=HALF_LIFE,
            )
        ],
        **more,
    )
    dataset.file_meta = FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
    return dataset


def geometry(affine, z):
    lps = TO_LPS @ affine
    spacing = np.linalg.norm(lps[:3, :3], axis=0)
    return {
        "ImagePositionPatient": decimals((lps @ [0, 0, z, 1])[:3]),
        "ImageOrientationPatient": decimals((lps[:3, :2] / spacing[:2]).T),
        "PixelSpacing": decimals(spacing[1::-1]),
        "SliceThickness": f"{1.5 * spacing[2]:.4g}",
    }


def set_pixels(dataset, stored):
    dataset.update(item(SamplesPerPixel=1, PhotometricInterpretation="MONOCHROME2", PixelRepresentation=1))
    dataset.update(item(BitsAllocated=16, BitsStored=16, HighBit=15, Rows=stored.shape[-2], Columns=stored.shape[-1]))
    dataset.add_new("PixelData", "OW", np.rint(stored).astype("<i2").tobytes())


def slope_for(values):
    return float(f"{np.abs(values).max() / 32000 or 1:.6g}")


def classic(
    values=VALUES,
    *,
    affine=AFFINE,
    start=START,
    duration=DURATION,
    decay="START",
    vendor="SIEMENS",
    series=1,
    injection=INJECTION,
    **more,
):
    """A file per slice, each with its own slope. `start` may be (frames, slices)."""
    start = np.broadcast_to(np.reshape(start, (len(values), -1)).astype(float), values.shape[:2])
    began, files = injection + timedelta(seconds=start.min()), []
    for frame, z in np.ndindex(values.shape[:2]):
        late = average_time(duration[frame])
        since = {"START": start.min(), "ADMIN": 0, "NONE": start[frame, z] + late}[decay]
        plane, acquired = values[frame, z] * np.exp(-RATE * since), injection + timedelta(seconds=start[frame, z])
        dataset = header(uid.PositronEmissionTomographyImageStorage, "PT", series, injection, **geometry(affine, z))
        attributes = {
            "SOPInstanceUID": identifier(series, frame, z),
            "Manufacturer": vendor,
            "ImageType": ["ORIGINAL", "PRIMARY"],
            "SeriesType": ["DYNAMIC" if len(values) > 1 else "STATIC", "IMAGE"],
            "SeriesDate": stamp(began)[:8],
            "SeriesTime": stamp(began)[8:],
            "AcquisitionDate": stamp(acquired)[:8],
            "AcquisitionTime": stamp(acquired)[8:],
            "ActualFrameDuration": round(duration[frame] * 1000),
            "FrameReferenceTime": decimals(1000 * (start[frame, z] - start.min() + late * (vendor[:2] != "GE")))[0],
            "Units": "BQML",
            "DecayCorrection": decay,
            "CorrectedImage": ["ATTN", "SCAT", *["DECY"] * (decay != "NONE")],
            "NumberOfSlices": values.shape[1],
            "ImageIndex": 1,
            "InstanceNumber": values.size - len(files),
            "RescaleSlope": decimals(slope_for(plane))[0],
            "RescaleIntercept": 0,
        }
        dataset.update(item(**attributes | more))
        set_pixels(dataset, plane / float(dataset.RescaleSlope))
        files.append(dataset)
    return files


def enhanced(seed=0):
    """One file, with its frames in any order."""
    dataset = header(uid.EnhancedPETImageStorage, "PT", DecayCorrected="YES", AttenuationCorrected="YES")
    dataset.DecayCorrectionDateTime = stamp(INJECTION + timedelta(seconds=START[0]))
    dataset.RadiopharmaceuticalInformationSequence[0].RadionuclideTotalDose = ACTIVITY / 1e6
    place, stored, groups = geometry(AFFINE, 0), [], []
    dataset.SharedFunctionalGroupsSequence = [
        item(
            PlaneOrientationSequence=[item(ImageOrientationPatient=place["ImageOrientationPatient"])],
            PixelMeasuresSequence=[item(PixelSpacing=place["PixelSpacing"])],
        )
    ]
    for frame, z in np.random.default_rng(seed).permutation(list(np.ndindex(VALUES.shape[:2]))).tolist():
        plane = VALUES[frame, z] * np.exp(-RATE * START[0])
        stored.append(plane / slope_for(plane))
        content = item(TemporalPositionIndex=frame + 1, InStackPositionNumber=z + 1)
        content.FrameAcquisitionDateTime = stamp(INJECTION + timedelta(seconds=START[frame]))
        content.FrameAcquisitionDuration = DURATION[frame] * 1000
        scale = item(RescaleSlope=decimals(slope_for(plane))[0], RescaleIntercept=0, RescaleType="BQML")
        position = item(ImagePositionPatient=geometry(AFFINE, z)["ImagePositionPatient"])
        groups.append(
            item(
                FrameContentSequence=[content],
                PixelValueTransformationSequence=[scale],
                PlanePositionSequence=[position],
            )
        )
    dataset.PerFrameFunctionalGroupsSequence, dataset.NumberOfFrames = groups, len(groups)
    set_pixels(dataset, np.array(stored))
    return [dataset]


def nuclear_medicine(scale="mapping", *, descending=True):
    """A RECON TOMO file per time frame, each corrected to its own start. `scale` is mapping, slope, GE or counts."""
    files = []
    for frame, volume in enumerate(VALUES * np.exp(-RATE * START)[:, None, None, None]):
        place, slope = geometry(AFFINE, SHAPE[0] - 1 if descending else 0), slope_for(VALUES)
        acquired = stamp(INJECTION + timedelta(seconds=START[frame]))
        dataset = header(
            uid.NuclearMedicineImageStorage, "NM", ImageType=["ORIGINAL", "PRIMARY", "RECON TOMO", "EMISSION"]
        )
        dataset.update(
            item(
                SOPInstanceUID=identifier("NM", frame),
                AcquisitionDate=acquired[:8],
                AcquisitionTime=acquired[8:],
                NumberOfFrames=SHAPE[0],
                PixelSpacing=place["PixelSpacing"],
                SpacingBetweenSlices=-5 if descending else 5,
                DetectorInformationSequence=[item(**{k: v for k, v in place.items() if k.startswith("Image")})],
                RotationInformationSequence=[
                    item(ActualFrameDuration=int(DURATION[frame] * 50), NumberOfFramesInRotation=20)
                ],
                CorrectedImage=["ATTN", "DECY"],
                DecayCorrection="START",
            )
        )
        if scale == "mapping":
            code = item(CodeValue="Bq/ml", CodingSchemeDesignator="UCUM", CodeMeaning="Bq/ml")
            mapping = item(RealWorldValueSlope=slope, RealWorldValueIntercept=0.0, MeasurementUnitsCodeSequence=[code])
            dataset.RealWorldValueMappingSequence, dataset.RescaleSlope = [mapping], 7  # the mapping replaces the slope
        elif scale == "slope":
            dataset.RescaleSlope, dataset.RescaleIntercept, dataset.Units = decimals(slope)[0], 0, "BQML"
        elif scale == "GE":
            dataset.private_block(0x0011, "GEMS_GENIE_1", create=True).add_new(0x3B, "FD", slope)
            dataset.Units = "BQML"
        set_pixels(dataset, volume[:: -1 if descending else 1] / slope)
        files.append(dataset)
    return files


def save(files, folder, seed=0):
    """Under names that say nothing of their order."""
    folder.mkdir(parents=True, exist_ok=True)
    for name, dataset in zip(np.random.default_rng(seed).permutation(len(files)), files, strict=True):
        dataset.save_as(folder / f"IM{name:04d}", enforce_file_format=True)
    return folder


def changed(files, **attributes):
    """With these attributes set or, for None, removed, here and in the radiopharmaceutical's sequence."""
    files = deepcopy(files)
    for dataset in files:
        for keyword, value in attributes.items():
            holder = dataset.RadiopharmaceuticalInformationSequence[0] if keyword.startswith("Radio") else dataset
            holder.pop(keyword, None)
            if value is not None:
                setattr(holder, keyword, value)
    return files


def nifti(path, values=VALUES, affine=AFFINE, **sidecar):
    """With a BIDS sidecar whose time zero is the start of the scan. None removes a key."""
    nibabel.save(nibabel.Nifti1Image(values.T.astype("f4"), affine), path)
    sidecar = {
        "Units": "Bq/mL",
        "TracerRadionuclide": "F18",
        "TimeZero": "10:02:00",
        "InjectionStart": -START[0],
        "FrameTimesStart": (START - START[0]).tolist(),
        "FrameDuration": DURATION.tolist(),
        "ImageDecayCorrected": True,
        "ImageDecayCorrectionTime": -START[0],
    } | sidecar
    path.with_name(f"{path.name.partition('.')[0]}.json").write_text(
        json.dumps({k: v for k, v in sidecar.items() if v is not None})
    )
    return path


def ecat(path, position=3, stored=np.s_[::-1, ::-1, ::-1]):
    """Head first and supine, the axes run towards the left, the back and the feet."""
    from nibabel.ecat import hdr_dtype, subhdr_dtype

    main, began = np.zeros((), hdr_dtype.newbyteorder(">")), 1_709_287_200
    fields = {
        "magic_number": b"MATRIX72v",
        "sw_version": 72,
        "file_type": 7,
        "num_frames": len(VALUES),
        "patient_orientation": position,
        "isotope_name": b"F-18",
        "isotope_halflife": HALF_LIFE,
        "scan_start_time": began + START[0],
        "dose_start_time": began,
        "ecat_calibration_factor": 2,
        "calibration_unitS": 1,
        "data_units": b"Bq/cc",
    }
    for name, value in fields.items():
        main[name] = value
    directory, blocks = np.zeros((32, 4), ">i4"), b""
    directory[0] = 31 - len(VALUES), 2, 0, len(VALUES)
    for frame, volume in enumerate(VALUES * np.exp(-RATE * START[0])):
        sub, slope = np.zeros((), subhdr_dtype.newbyteorder(">")), slope_for(volume)
        for axis, size, centimetres in zip("zyx", SHAPE, (0.5, 0.4, 0.3), strict=True):
            sub[f"{axis}_dimension"], sub[f"{axis}_pixel_size"] = size, centimetres
        sub["data_type"], sub["num_dimensions"], sub["scale_factor"], sub["corrections_applied"] = (
            6,
            3,
            slope / 2,
            1 << 9,
        )
        sub["frame_start_time"], sub["frame_duration"] = (START[frame] - START[0]) * 1000, DURATION[frame] * 1000
        first = 3 + len(blocks) // 512
        blocks += sub.tobytes().ljust(512, b"\0") + np.rint(volume[stored] / slope).astype(">i2").tobytes().ljust(
            1024, b"\0"
        )
        directory[frame + 1] = 0x01010001 + frame, first, first + 2, 1
    path.write_bytes(main.tobytes().ljust(512, b"\0") + directory.tobytes() + blocks)
    return path


def structure_set(structures, affine=AFFINE):
    """`structures` maps names to lists of polygons, each a list of (x, y, z) indices. Slice references are left out."""
    dataset = header(uid.RTStructureSetStorage, "RTSTRUCT", 9)
    dataset.StructureSetROISequence = [item(ROINumber=n, ROIName=name) for n, name in enumerate(structures, start=1)]
    dataset.ROIContourSequence, dataset.RTROIObservationsSequence = [], []
    for number, polygons in enumerate(structures.values(), start=1):
        roi = item(ReferencedROINumber=number)
        if polygons:
            points = [nibabel.affines.apply_affine(TO_LPS @ affine, polygon) for polygon in polygons]
            roi.ContourSequence = [
                item(ContourGeometricType="CLOSED_PLANAR", NumberOfContourPoints=len(p), ContourData=decimals(p))
                for p in points
            ]
        dataset.ROIContourSequence.append(roi)
    return [dataset]


def segmentation(masks, kind="BINARY"):
    """`masks` maps names to (z, y, x) arrays. Empty slices are left out, as writers do."""
    import pytest
    from pydicom.sr.codedict import codes

    highdicom = pytest.importorskip("highdicom")  # Python 3.14 has no wheel for a library that it needs
    tissue = codes.SCT.Tissue
    segments = [
        highdicom.seg.SegmentDescription(n, name, tissue, tissue, "MANUAL") for n, name in enumerate(masks, start=1)
    ]
    pixels = np.stack(list(masks.values()), axis=-1).astype(float if kind == "FRACTIONAL" else bool)
    source, uids = classic(VALUES[:1], start=START[:1]), (identifier("SEG"), 8, identifier("SEG", 1), 1)
    return [highdicom.seg.Segmentation(source, pixels, kind, segments, *uids, "test", "test", "1", "1")]
