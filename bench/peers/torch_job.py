"""What PyTorch's twins share: their start, their step, and their memory formats."""

from collections.abc import Callable
from typing import TypeVar

import torch
from torch import Tensor

from child import Job, Request

T = TypeVar("T")


def start(r: Request, *tensors: Tensor) -> None:
    """Gives the parameters and then the inputs the values that ferry starts from. Without a file they stay random."""
    if not r.start:
        return
    from safetensors.torch import load_file

    saved = load_file(r.start)
    if len(saved) != len(tensors):
        raise ValueError(f"ferry starts from {len(saved)} tensors, and PyTorch from {len(tensors)}")
    for i, t in enumerate(tensors):
        if saved[str(i)].shape != t.shape:
            raise ValueError(f"tensor {i} is {saved[str(i)].shape} in ferry, and {t.shape} in PyTorch")
        t.detach().copy_(saved[str(i)])


def compiled(r: Request, f: Callable[..., T]) -> Callable[..., T]:
    return torch.compile(f) if r.compile else f


def training(r: Request, loss_of: Callable[[], Tensor], opt: torch.optim.Optimizer) -> Job:
    """torch.compile gets the forward and backward passes. The fused optimizer is one pass over memory as it is."""
    dtype = getattr(torch, r.dtype)
    for group in opt.param_groups:
        if r.graph and "capturable" in group:
            group["capturable"] = True

    def mixed() -> Tensor:
        """Autocast is PyTorch's way to compute in a half and keep float32 masters."""
        with torch.autocast(torch.device(r.device).type, dtype, cache_enabled=not r.graph):
            return loss_of()

    forward = compiled(r, mixed if dtype.itemsize == 2 else loss_of)

    def step() -> None:
        opt.zero_grad()
        forward().backward()
        opt.step()

    return Job(step, lambda: forward().item())


def formats(r: Request, channels_last: torch.memory_format = torch.channels_last) -> list[torch.memory_format]:
    """The memory formats to try. torch.compile chooses the format of images by itself."""
    if r.compile and channels_last == torch.channels_last:
        return [channels_last]
    return [channels_last, torch.contiguous_format]
