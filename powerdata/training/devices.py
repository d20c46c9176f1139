"""Where a network runs, in what precision, and with which other processes."""

import os
from typing import Any

import torch
from torch import nn

from powerdata.errors import PowerdataError, UsageError


def pick_device(name: str | None = None) -> torch.device:
    """Return the device of that name, or a GPU where there is one."""
    if name in (None, "auto"):
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    kind, _, number = str(name).partition(":")
    if name != "cpu" and not (kind == "cuda" and (number or "0").isdecimal()):
        raise UsageError(f"there is no device {name!r}. Choose from auto, cpu, cuda and cuda:N.")
    if kind == "cuda" and int(number or 0) >= torch.cuda.device_count():
        raise PowerdataError(f"--device {name}: PyTorch finds no such GPU.\nUse --device cpu, or leave the option out.")
    return torch.device(kind, int(number)) if number else torch.device(kind)


def half_type(device: torch.device) -> torch.dtype | None:
    """Return the 16-bit type that the device has instructions for. Emulating one is far slower than 32 bits."""
    if device.type == "cuda":
        return torch.bfloat16 if torch.cuda.is_bf16_supported(including_emulation=False) else torch.float16
    native = torch.cpu._is_avx512_bf16_supported() and torch.ops.mkldnn._is_mkldnn_bf16_supported()
    return torch.bfloat16 if native else None


def to_device(batch: Any, device: torch.device) -> Any:
    if isinstance(batch, dict):
        return {key: to_device(value, device) for key, value in batch.items()}
    if isinstance(batch, list | tuple):
        return [to_device(value, device) for value in batch]
    return batch.to(device, non_blocking=True) if isinstance(batch, torch.Tensor) else batch


class Team:
    """The processes that train one network: this one alone, or those that a launcher started, through accelerate."""

    def __init__(self, device: torch.device) -> None:
        self.device, self.rank, self.size = device, 0, 1
        if int(os.environ.get("WORLD_SIZE", "1")) > 1:
            from accelerate import Accelerator, DistributedDataParallelKwargs

            # A batch without objects leaves the mask heads without a gradient.
            handler = DistributedDataParallelKwargs(find_unused_parameters=True)
            self._accelerator = Accelerator(cpu=device.type == "cpu", mixed_precision="no", kwargs_handlers=[handler])
            self.device = self._accelerator.device if device.type == "cuda" else device
            self.rank, self.size = self._accelerator.process_index, self._accelerator.num_processes

    @property
    def leads(self) -> bool:
        """Whether this is the process that writes files and speaks."""
        return self.rank == 0

    def share(self, network: nn.Module) -> nn.Module:
        """Return the network so wrapped that its gradients are averaged over the processes."""
        return network if self.size == 1 else self._accelerator.prepare_model(network)

    def mean(self, value: float) -> float:
        return sum(self._gathered(value)) / self.size

    def most(self, value: float) -> float:
        return max(self._gathered(value))

    def wait(self) -> None:
        """Return once every process has got here."""
        self._gathered(0.0)

    def _gathered(self, value: float) -> list[float]:
        if self.size == 1:
            return [value]
        return list(self._accelerator.gather(torch.tensor([value], dtype=torch.float64, device=self.device)).tolist())
