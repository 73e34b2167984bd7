"""A learned point cloud colour codec."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from pcacodec.errors import (
    InputError,
    MissingExtraError,
    OptionError,
    OutputError,
    PcacodecError,
    StreamError,
    WeightsError,
)

if TYPE_CHECKING:
    from pcacodec.api import came_from, decode, decode_file, encode, encode_file, info
    from pcacodec.batch.folders import decode_folder, encode_folder
    from pcacodec.batch.outcome import Outcome
    from pcacodec.cloud import PointCloud
    from pcacodec.evaluation.metrics import evaluate
    from pcacodec.formats import read, write
    from pcacodec.options import Options
    from pcacodec.pipeline.sequence_info import SequenceInfo
    from pcacodec.sequence.folders import decode_sequence
    from pcacodec.sequence.reader import SequenceReader
    from pcacodec.sequence.writer import SequenceWriter, encode_sequence
    from pcacodec.summary import Info, Summary, VisualInfo

__version__ = "0.2.0.dev0"
__all__ = [
    "Info",
    "InputError",
    "MissingExtraError",
    "OptionError",
    "Options",
    "Outcome",
    "OutputError",
    "PcacodecError",
    "PointCloud",
    "SequenceInfo",
    "SequenceReader",
    "SequenceWriter",
    "StreamError",
    "Summary",
    "VisualInfo",
    "WeightsError",
    "came_from",
    "decode",
    "decode_file",
    "decode_folder",
    "decode_sequence",
    "encode",
    "encode_file",
    "encode_folder",
    "encode_sequence",
    "evaluate",
    "info",
    "read",
    "write",
]

# Imported on first use: the command line must set up BLAS before numpy loads.
_MODULES = {
    "cloud": ("PointCloud",),
    "api": ("came_from", "decode", "decode_file", "encode", "encode_file", "info"),
    "batch.folders": ("decode_folder", "encode_folder"),
    "batch.outcome": ("Outcome",),
    "evaluation.metrics": ("evaluate",),
    "formats": ("read", "write"),
    "options": ("Options",),
    "sequence.folders": ("decode_sequence",),
    "sequence.reader": ("SequenceReader",),
    "sequence.writer": ("SequenceWriter", "encode_sequence"),
    "summary": ("Info", "Summary", "VisualInfo"),
    "pipeline.sequence_info": ("SequenceInfo",),
}


def __getattr__(name: str) -> Any:
    for module, names in _MODULES.items():
        if name in names:
            return getattr(import_module(f"{__name__}.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
