"""Run checkpoints on CUDA, through torch."""

import copy
from contextlib import nullcontext

import torch
from torch import nn
from torch.nn.utils.fusion import fuse_conv_bn_eval

from curation.arrays import Floats, Pixels
from curation.errors import CurationError
from curation.models.backends.engine import Backend, Engine, Stream
from curation.models.devices import GPU_STEP, STREAMS_PER_GPU, gpu_name, gpus
from curation.models.formats import gist
from curation.models.iresnet import IResNet, ResidualBlock
from curation.models.loading.checkpoint import load_network
from curation.models.model import Model
from curation.models.runtime import Runtime

TYPES = {"fp32": torch.float32, "fp16": torch.float16, "bf16": torch.bfloat16}


class TorchBackend(Backend):
    device = "cuda"

    def __init__(self, model: Model) -> None:
        self.model, self.hardware = model, gpu_name()
        native = torch.cuda.is_bf16_supported(including_emulation=False)
        self.precisions = ("fp16", "bf16") if native else ("fp16",)
        torch.backends.cudnn.allow_tf32 = False  # On by default, it gives float32 only 10 bits.

    def engine(self, runtime: Runtime) -> Engine:
        return torch_engine(self.model, runtime.precision, [f"cuda:{gpu}" for gpu in gpus()])


def torch_engine(model: Model, precision: str, devices: list[str], step: int = GPU_STEP) -> Engine:
    network = load_network(model.file(), model.channel_order, model.scaling)
    _fold_norms(network)
    # Norms keep float32 statistics, which half precision may not hold. So does the head.
    for module in network.modules():
        if isinstance(module, nn.Conv2d | nn.PReLU):
            module.to(TYPES[precision], memory_format=torch.channels_last)  # type: ignore[call-overload]
    try:
        copies = [copy.deepcopy(network).to(device) for device in devices]
    except torch.OutOfMemoryError as error:
        raise CurationError(
            "A GPU has no room for the model. Choose free ones with CUDA_VISIBLE_DEVICES."
        ) from error
    return Engine([_stream(each) for each in copies * STREAMS_PER_GPU], step, shrinkable=True)


def _fold_norms(network: IResNet) -> None:
    """Fold each norm that follows a convolution. One before it would also shift the padding."""
    pairs: list[tuple[nn.Module, str, str]] = [(network, "conv1", "bn1")]
    for block in network.modules():
        if isinstance(block, ResidualBlock):
            pairs += [(block, "conv1", "bn2"), (block, "conv2", "bn3")]
            pairs += [(block.downsample, "0", "1")] if block.downsample else []
    for owner, conv, norm in pairs:
        if isinstance(getattr(owner, norm), nn.Identity):
            continue
        setattr(owner, conv, fuse_conv_bn_eval(getattr(owner, conv), getattr(owner, norm)))
        setattr(owner, norm, nn.Identity())


def _stream(network: IResNet) -> Stream:
    """With a CUDA stream each, one uploads while another computes."""
    device = network.fc.weight.device
    cuda = torch.cuda.Stream(device) if device.type == "cuda" else None

    def run(pixels: Pixels) -> Floats:
        try:
            with torch.inference_mode(), torch.cuda.stream(cuda) if cuda else nullcontext():
                staging = torch.empty(pixels.shape, dtype=torch.uint8, pin_memory=bool(cuda))
                staging.numpy()[:] = pixels
                return network(network.scale(staging.to(device, non_blocking=True))).cpu().numpy()
        except torch.OutOfMemoryError as error:
            raise MemoryError from error
        except RuntimeError as error:
            raise CurationError(f"torch failed while embedding: {gist(error)}.") from error

    return run
