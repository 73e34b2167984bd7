"""Where torch runs. Only the features that need torch import this."""

import torch

from pcacodec.errors import OptionError


def find_device(name: str | None) -> torch.device:
    """The named device; by default the GPU, if torch sees one."""
    gpus = [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    names = ["cuda", *gpus, "cpu"] if torch.cuda.is_available() else ["cpu"]
    if name is not None and name not in names:
        raise OptionError(f"torch finds no device {name!r}: `device` can be {', '.join(names)}")
    return torch.device(name or names[0])
