"""A network, its class head and its optimiser: everything that a training step changes."""

import copy
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from curation.config.training import Size, TrainOptions
from curation.models.iresnet import Architecture, IResNet
from curation.training.losses import MarginHead

ARCHITECTURES: dict[Size, Architecture] = {
    "thin": Architecture(blocks=(1, 1, 1), widths=(16, 32, 96), width=128, stem_stride=4),
    "ir18": Architecture(blocks=(2, 2, 2, 2)),
    "ir34": Architecture(blocks=(3, 4, 6, 3)),
    "ir50": Architecture(blocks=(3, 4, 14, 3)),
    "ir100": Architecture(blocks=(3, 13, 30, 3)),
}
WARM_UP = 0.1
MAX_GRADIENT_NORM = 5


def new_network(size: Size, seed: int) -> IResNet:
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        return IResNet(ARCHITECTURES[size])


class Classifier(nn.Module):
    """A working copy of a network, laid out for speed, under a class head."""

    def __init__(self, network: IResNet, head: MarginHead, device: torch.device) -> None:
        super().__init__()
        self.network, self.head = copy.deepcopy(network), head
        # oneDNN corrupts memory in the backward pass of narrower channels-last shortcuts.
        wide = min(network.architecture.widths) >= 16
        self.layout = torch.channels_last if wide else torch.contiguous_format
        self.to(device, memory_format=self.layout)  # type: ignore[call-overload]
        self.network.bn2.register_forward_hook(self._keep_layout)
        for module in self.network.modules():
            if isinstance(module, nn.PReLU) and device.type == "cpu":
                module.forward = partial(_vectorised_prelu, module)  # type: ignore[method-assign]

    def embed(self, pixels: Tensor) -> Tensor:
        return self.network(self.network.scale(pixels).contiguous(memory_format=self.layout))

    def forward(self, pixels: Tensor, labels: Tensor) -> Tensor:
        return self.head(self.embed(pixels), labels)

    def _keep_layout(self, _module: nn.Module, _inputs: Any, output: Tensor) -> None:
        """Flattening sends back a channels-first gradient, which slows every layer below."""
        if output.requires_grad:
            output.register_hook(lambda gradient: gradient.contiguous(memory_format=self.layout))


def _vectorised_prelu(module: nn.PReLU, x: Tensor) -> Tensor:
    """The same function. torch's own backward pass is scalar code on a CPU."""
    return torch.lerp(x.relu(), x, module.weight.to(x.dtype)[:, None, None])


class Learner:
    """SGD with a linear warm-up and a linear decay, in one process or several."""

    def __init__(
        self, classifier: Classifier, options: TrainOptions, steps: int, half: torch.dtype | None
    ) -> None:
        self.classifier, self.options, self.steps = classifier, options, steps
        self.device = classifier.head.directions.device
        self.autocast = partial(torch.autocast, self.device.type, half, enabled=half is not None)
        network = classifier.network
        # Evaluation mode is what freezes the statistics of the batch norms.
        network.train(not options.freeze).requires_grad_(not options.freeze)
        network.conv1.requires_grad_(True)
        trained = [weights for weights in network.parameters() if weights.requires_grad]
        self.optimiser = torch.optim.SGD(
            [{"params": each} for each in (trained, list(classifier.head.parameters()))],
            momentum=0.9,
            weight_decay=options.weight_decay,
        )
        self.scaler = torch.amp.GradScaler(self.device.type, enabled=half == torch.float16)
        self._forward: nn.Module = classifier
        if torch.distributed.is_initialized():
            self._forward = nn.parallel.DistributedDataParallel(classifier)

    def step(self, number: int, pixels: Tensor, labels: Tensor) -> Tensor:
        """Learn from one batch and return its loss, without waiting for the device."""
        done = (number + 0.5) / self.steps
        for group, peak in zip(self.optimiser.param_groups, self.options.rates, strict=True):
            group["lr"] = peak * min(done / WARM_UP, (1 - done) / (1 - WARM_UP))
        with self.autocast():
            loss = self._forward(*(t.to(self.device, non_blocking=True) for t in (pixels, labels)))
        self.optimiser.zero_grad()
        self.scaler.scale(loss).backward()
        self.scaler.unscale_(self.optimiser)
        nn.utils.clip_grad_norm_(self.classifier.parameters(), MAX_GRADIENT_NORM)
        self.scaler.step(self.optimiser)
        self.scaler.update()
        return loss.detach()

    def state_dict(self) -> dict[str, Any]:
        return {part: getattr(self, part).state_dict() for part in _PARTS}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for part in _PARTS:
            getattr(self, part).load_state_dict(state[part])


_PARTS = ("classifier", "optimiser", "scaler")
