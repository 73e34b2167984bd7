"""MPEG's G-PCC reference software, version 23, under its common test conditions."""

import re
from pathlib import Path

from pcacodec.errors import PcacodecError
from pcacodec.evaluation.benchmark.bench import Command, Subject, run
from pcacodec.evaluation.curves import Curve
from pcacodec.evaluation.metrics import evaluate
from pcacodec.evaluation.sweep import QPS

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
    """To encode at the QP that matches one of our rates, or losslessly, and to decode."""
    colour = LOSSLESS if rate is None else f"{LOSSY} --qp={QPS[rate]}"
    settings = f"{GEOMETRY} --planarEnabled={subject.kind == 'scan':d} {colour} --attribute=color".split()
    stream = f"--compressedStreamPath={scratch / 'gpcc.bin'}"
    decoding = ["--mode=1", "--convertPlyColourspace=1", "--outputBinaryPly=1", stream]
    return (
        [program, *settings, f"--uncompressedDataPath={subject.path}", stream],
        [program, *decoding, f"--reconstructedDataPath={scratch / 'gpcc.ply'}"],
    )


def curve(program: Path, subject: Subject, label: str, scratch: Path) -> Curve:
    """MPEG's six test points, with the colour payload that tmc3 reports."""
    points = []
    for rate in range(1, 7):
        outputs = [run(command)[1] for command in commands(program, subject, rate, scratch)]
        size = sum(map(int, re.findall(r"colors bitstream size (\d+) B", outputs[0])))
        if not size:
            raise PcacodecError(f"{program} reported no colour bytes for {subject.path}")
        quality = evaluate(subject.cloud, scratch / "gpcc.ply")
        points.append((8 * size / len(subject.cloud), quality.psnr_y, quality.psnr_yuv))
    return Curve.of(label, points)
