"""Training, which can be stopped and resumed."""

import pickle
import time
from collections.abc import Callable
from pathlib import Path

import safetensors.torch
import torch
from torch import Tensor
from torch.nn import functional
from torch.utils.data import DataLoader

from pcacodec.errors import OptionError, WeightsError
from pcacodec.pose.augment import Samples
from pcacodec.pose.bop import Dataset, Shot
from pcacodec.pose.config import Config
from pcacodec.pose.estimator import Estimator
from pcacodec.pose.inputs import to_device
from pcacodec.pose.keypoints import describe_all
from pcacodec.pose.network import Ffb6d
from pcacodec.pose.optimiser import Optimiser
from pcacodec.system.output import atomic_output

SECONDS_BETWEEN_SAVES = 120


def state_path(checkpoint: Path) -> Path:
    """Where an unfinished run keeps its optimiser and its full-precision weights."""
    return checkpoint.with_name(checkpoint.name + ".resume")


class Trainer:
    def __init__(self, dataset: Dataset, shots: list[Shot], config: Config, device: torch.device) -> None:
        torch.manual_seed(0)
        objects = describe_all(dataset.meshes)
        self.config, self.device, self.step = config, device, 0
        self.samples = Samples(dataset, shots, objects, config)
        self.estimator = Estimator.untrained(config, objects, self.samples.focal)
        self.network = self.estimator.network.to(device)
        self.optimiser = Optimiser(self.network)

    def load_backbone(self, path: Path | None = None) -> None:
        """ImageNet weights from a safetensors file, or else from the Hugging Face hub."""
        resnet = self.network.image.resnet
        path = path or _download(self.config.backbone)
        try:
            published = safetensors.torch.load_file(path)
            resnet.load_state_dict({name: published[name] for name in resnet.state_dict()})
        except (safetensors.SafetensorError, KeyError, RuntimeError) as error:
            raise WeightsError(f"{path} does not hold the weights of {self.config.backbone}") from error
        self._freeze_stem()

    def resume(self, checkpoint: Path) -> None:
        path = state_path(checkpoint)
        if not path.is_file():
            raise OptionError(f"there is no unfinished run to resume: {path} is missing")
        try:
            state = torch.load(path, self.device, weights_only=True)
        except (pickle.UnpicklingError, RuntimeError, EOFError, OSError) as error:
            raise WeightsError(f"{path} is damaged") from error
        if state["run"] != self._identity():
            raise OptionError(f"{path} is from a run with other options, objects or frames: repeat them to resume")
        self.network.load_state_dict(state["network"])
        self.optimiser.load_state_dict(state["optimiser"])
        self.step = state["step"]
        if state["frozen"]:
            self._freeze_stem()

    def run(self, checkpoint: Path, report: Callable[[int, float], None], workers: int = 0) -> None:
        """Train to the last step and write `checkpoint`. Until then, keep a state beside it to resume from."""
        batch, saved = self.config.batch, time.monotonic()
        indices = range(self.step * batch, self.config.steps * batch)
        self.network.train()
        try:
            for inputs, labels, offsets in DataLoader(self.samples, batch, sampler=indices, num_workers=workers):
                with torch.autocast(self.device.type, torch.bfloat16, enabled=_has_bfloat16(self.device)):
                    features = self.network(to_device(inputs, self.device))
                    total = loss(self.network, features, labels.to(self.device), offsets.to(self.device))
                self._descend(total)
                report(self.step, total.item())
                if time.monotonic() - saved > SECONDS_BETWEEN_SAVES:
                    self._save_state(checkpoint)
                    saved = time.monotonic()
            self.estimator.save(checkpoint)
        except BaseException:
            if self.step:
                self._save_state(checkpoint)
            raise
        state_path(checkpoint).unlink(missing_ok=True)

    def _descend(self, total: Tensor) -> None:
        done = (self.step + 0.5) / self.config.steps
        self.optimiser.descend(total, self.config.learning_rate * min(done / 0.02, 1, (1 - done) / 0.7))
        self.step += 1

    def _freeze_stem(self) -> None:
        """The first filters suit any photograph, and their gradient is among the dearest."""
        self.network.image.resnet.conv1.requires_grad_(False)
        self.network.image.resnet.bn1.requires_grad_(False)

    def _identity(self) -> list[str]:
        return [repr(self.config), str(list(self.estimator.objects)), *(shot.name for shot in self.samples.shots)]

    def _save_state(self, checkpoint: Path) -> None:
        state = {
            "run": self._identity(),
            "step": self.step,
            "frozen": not self.network.image.resnet.conv1.weight.requires_grad,
            "network": self.network.state_dict(),
            "optimiser": self.optimiser.state_dict(),
        }
        with atomic_output(state_path(checkpoint)) as file:
            torch.save(state, file)


def loss(network: Ffb6d, features: Tensor, labels: Tensor, offsets: Tensor) -> Tensor:
    """Focal loss on every point's label, and L1 on the offsets of the objects' points."""
    surprise = functional.cross_entropy(network.labels(features).flatten(0, 1), labels.flatten(), reduction="none")
    focal = ((1 - torch.exp(-surprise)) ** 2 * surprise).mean()
    on_object = labels > 0
    errors = (network.offsets(features[on_object]) - offsets[on_object]).abs().sum((0, 2)) / on_object.sum().clamp(1)
    return 4 * focal + errors[0] / 2 + errors[1:].mean()


def _has_bfloat16(device: torch.device) -> bool:
    """Where it is only emulated, it is slower than float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()


def _download(name: str) -> Path:
    from huggingface_hub import hf_hub_download

    try:
        return Path(hf_hub_download(name, "model.safetensors"))
    except Exception as error:  # the hub's client passes on the errors of whichever HTTP library it uses
        raise WeightsError(f"cannot download {name} from Hugging Face: name a local copy with --backbone") from error
