"""Measuring the codec: PSNR, rate sweeps, BD-rate, pictures and the benchmark."""

from pcacodec.evaluation.metrics import Quality, evaluate

__all__ = ["Quality", "evaluate"]
