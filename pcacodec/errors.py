"""The errors that pcacodec raises. Each message is one line that names the cause."""


class PcacodecError(Exception):
    """The base of every error that bad input or a bad request can cause."""


class InputError(PcacodecError):
    """A point cloud, or its file, cannot be read or coded."""


class StreamError(PcacodecError):
    """A stream is damaged, foreign, or of a newer format version."""


class WeightsError(PcacodecError):
    """The weights that a model or a stream needs are missing or damaged."""


class OptionError(PcacodecError):
    """Options contradict each other, or ask for what cannot be reached."""


class OutputError(PcacodecError):
    """The output cannot be written, or its format cannot hold the cloud."""


class MissingExtraError(PcacodecError):
    """A feature needs packages that are not installed."""

    def __init__(self, extra: str) -> None:
        super().__init__(extra)

    def __str__(self) -> str:
        return f"this needs the '{self.args[0]}' extra: in the pcacodec checkout, run pip install \".[{self.args[0]}]\""
