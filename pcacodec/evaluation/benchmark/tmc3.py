"""MPEG's G-PCC reference software, version 23, under its common test conditions."""

import re
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pcacodec import formats
from pcacodec.cloud import PointCloud
from pcacodec.errors import PcacodecError
from pcacodec.evaluation.benchmark.bench import Steps, Subject, in_8_bits, run
from pcacodec.evaluation.curves import Point
from pcacodec.evaluation.measures import WITHOUT_D2
from pcacodec.evaluation.metrics import errors_between
from pcacodec.evaluation.sweep import QPS

TEST_RATES = (1, 2, 3, 4, 5, 6)  # ours, whose QPs are those of MPEG's six test points
INPUT, STREAM, OUTPUT = "gpcc input.ply", "gpcc.bin", "gpcc.ply"  # in the scratch folder
COMMON = (
    "--mode=0 --neighbourAvailBoundaryLog2=8 --intra_pred_max_node_size_log2=6 --convertPlyColourspace=1 --bitdepth=8"
)
OCTREE = "--mergeDuplicatedPoints=0 --inferredDirectCodingMode=1 --maxNumQtBtBeforeOt=4"
TRISOUP = (  # those for solid clouds
    "--sliceMaxPointsTrisoup=1100000 --sliceMaxPoints=1000000 --sliceMinPoints=449000 --inferredDirectCodingMode=0 "
    "--planarEnabled=0 --planarModeIdcmUse=0 --positionQuantizationScale=1 --trisoupQuantizationBits=2 "
    "--trisoupFineRayTracingEnabled=0 --trisoupImprovedEncoderEnabled=1"
)
RAHT = "--transformType=0 --rahtPredictionSearchRange=50000"
LOSSLESS = (
    "--transformType=1 --numberOfNearestNeighborsInPrediction=3 --levelOfDetailCount=12 "
    "--intraLodPredictionSkipLayers=0 --interComponentPredictionEnabled=0 --adaptivePredictionThreshold=64 "
    "--qp=4 --qpChromaOffset=0 --colourMatrix=8"
)


class TrisoupPoint(NamedTuple):
    qp: int
    node_size_log2: int
    refined: bool  # its nodes have a coded centroid, and vertices on their faces


TRISOUP_POINTS = (
    TrisoupPoint(40, 5, True),
    TrisoupPoint(34, 4, True),
    TrisoupPoint(28, 3, True),
    TrisoupPoint(22, 2, False),
)


def octree(subject: Subject, rate: int | None) -> str:
    """The settings for exact geometry, with colour at the QP of one of our rates, or lossless."""
    colour = LOSSLESS if rate is None else f"{RAHT} --qpChromaOffset=-1 --qp={QPS[rate]}"
    return f"{OCTREE} --planarEnabled={subject.kind == 'scan':d} {colour}"


def trisoup(point: TrisoupPoint) -> str:
    refinements = f"--trisoupCentroidResidualEnabled={point.refined:d} --trisoupFaceVertexEnabled={point.refined:d}"
    colour = f"{RAHT} --qpChromaOffset=-2 --qp={point.qp}"
    return f"{TRISOUP} --trisoupNodeSizeLog2={point.node_size_log2} {refinements} {colour}"


def commands(program: Path, subject: Subject, settings: str, scratch: Path) -> Steps:
    """Writes tmc3's input. Returns how to encode it with these settings, and how to decode."""
    formats.write(scratch / INPUT, _readable_by_tmc3(subject.cloud))
    encoding = f"{COMMON} {settings} --attribute=color".split()  # --attribute takes the settings before it
    stream = f"--compressedStreamPath={scratch / STREAM}"
    decoding = ["--mode=1", "--convertPlyColourspace=1", "--outputBinaryPly=1", stream]
    return (
        [program, *encoding, f"--uncompressedDataPath={scratch / INPUT}", stream],
        [program, *decoding, f"--reconstructedDataPath={scratch / OUTPUT}"],
    )


def points(program: Path, subject: Subject, settings: list[str], scratch: Path, total: bool = False) -> list[Point]:
    """A point for each setting, with the payloads that tmc3 reports: its colour, and with `total` its geometry too."""
    found = []
    for setting in settings:
        encode, decode = commands(program, subject, setting, scratch)
        _, printed = run(encode)
        run(decode)
        geometry_bpp, colour_bpp = (
            8 * sum(map(int, re.findall(rf"{part} bitstream size (\d+) B", printed))) / len(subject.cloud)
            for part in ("positions", "colors")
        )
        if not colour_bpp:
            raise PcacodecError(f"{program} reported no colour bytes for {subject.path}")
        errors = errors_between(scratch / INPUT, scratch / OUTPUT, WITHOUT_D2)
        bpp = geometry_bpp + colour_bpp if total else colour_bpp
        found.append(Point(bpp, errors.psnr_y, errors.psnr_yuv, geometry_bpp, errors.psnr_d1))
    return found


def _readable_by_tmc3(cloud: PointCloud) -> PointCloud:
    """Float positions and 8-bit colour, and nothing else: tmc3 misreads other types, or crashes on them."""
    return PointCloud.from_arrays(cloud.xyz.astype(np.float32), in_8_bits(cloud))
