"""MPEG's G-PCC reference software, version 23, under its common test conditions."""

import re
from pathlib import Path

import numpy as np

from pcacodec import formats
from pcacodec.cloud import PointCloud
from pcacodec.errors import PcacodecError
from pcacodec.evaluation.benchmark.bench import Command, Subject, in_8_bits, run
from pcacodec.evaluation.curves import Curve, Point
from pcacodec.evaluation.metrics import evaluate
from pcacodec.evaluation.sweep import QPS

TEST_RATES = (1, 2, 3, 4, 5, 6)  # ours, whose QPs are those of MPEG's six test points
INPUT, STREAM, OUTPUT = "gpcc input.ply", "gpcc.bin", "gpcc.ply"  # in the scratch folder
GEOMETRY = (
    "--mode=0 --mergeDuplicatedPoints=0 --neighbourAvailBoundaryLog2=8 --intra_pred_max_node_size_log2=6 "
    "--inferredDirectCodingMode=1 --maxNumQtBtBeforeOt=4 --convertPlyColourspace=1 --bitdepth=8"
)
LOSSY = "--transformType=0 --rahtPredictionSearchRange=50000 --qpChromaOffset=-1"
LOSSLESS = (
    "--transformType=1 --numberOfNearestNeighborsInPrediction=3 --levelOfDetailCount=12 "
    "--intraLodPredictionSkipLayers=0 --interComponentPredictionEnabled=0 --adaptivePredictionThreshold=64 "
    "--qp=4 --qpChromaOffset=0 --colourMatrix=8"
)


def commands(program: Path, subject: Subject, rate: int | None, scratch: Path) -> tuple[Command, Command]:
    """Writes tmc3's input. Returns how to encode it, at the QP of one of our rates or losslessly, and how to decode."""
    formats.write(scratch / INPUT, _readable_by_tmc3(subject.cloud))
    colour = LOSSLESS if rate is None else f"{LOSSY} --qp={QPS[rate]}"
    settings = f"{GEOMETRY} --planarEnabled={subject.kind == 'scan':d} {colour} --attribute=color".split()
    stream = f"--compressedStreamPath={scratch / STREAM}"
    decoding = ["--mode=1", "--convertPlyColourspace=1", "--outputBinaryPly=1", stream]
    return (
        [program, *settings, f"--uncompressedDataPath={scratch / INPUT}", stream],
        [program, *decoding, f"--reconstructedDataPath={scratch / OUTPUT}"],
    )


def curve(program: Path, subject: Subject, label: str, scratch: Path) -> Curve:
    """MPEG's six test points, with the colour payload that tmc3 reports."""
    points = []
    for rate in TEST_RATES:
        encode, decode = commands(program, subject, rate, scratch)
        _, printed = run(encode)
        run(decode)
        size = sum(map(int, re.findall(r"colors bitstream size (\d+) B", printed)))
        if not size:
            raise PcacodecError(f"{program} reported no colour bytes for {subject.path}")
        quality = evaluate(scratch / INPUT, scratch / OUTPUT)
        points.append(Point(8 * size / len(subject.cloud), quality.psnr_y, quality.psnr_yuv))
    return Curve.of(label, points)


def _readable_by_tmc3(cloud: PointCloud) -> PointCloud:
    """Float positions and 8-bit colour, and nothing else: tmc3 misreads other types, or crashes on them."""
    return PointCloud.from_arrays(cloud.xyz.astype(np.float32), in_8_bits(cloud))
