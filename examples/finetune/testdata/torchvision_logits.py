"""Writes torchvision.safetensors: the shapes of torchvision's ResNet-18, and its logits for weights from a formula.

main_test.go has the same formula. It needs torch and torchvision (2.10 and 0.25 made the file), and downloads nothing.
"""

import math
from pathlib import Path

import torch
from safetensors.torch import save_file
from torch import Tensor
from torchvision.models import resnet18
from torchvision.transforms.functional import normalize


def pattern(shape: torch.Size, salt: int) -> Tensor:
    """Values from -0.5 to 0.5, which integers decide."""
    index = torch.arange(math.prod(shape)) + salt
    return ((index * index % 1009 + index * 7) % 101).float().div(100).sub(0.5).reshape(shape)


def weight(name: str, shape: torch.Size) -> Tensor:
    values = pattern(shape, len(name))
    if len(shape) > 1:
        return values * (4 / math.sqrt(math.prod(shape[1:])))
    return values + 1 if name.endswith(("weight", "running_var")) else values


model = resnet18(num_classes=5).eval()
shapes = {name: value.shape for name, value in model.state_dict().items()}
model.load_state_dict({name: weight(name, shape) for name, shape in shapes.items()})
image = normalize(pattern(torch.Size([3, 40, 50]), 0) + 0.5, [0.485, 0.456, 0.406], [0.229, 0.224, 0.225])
fixture = {f"shapes.{name}": torch.tensor(shape, dtype=torch.int64) for name, shape in shapes.items()}
save_file(fixture | {"result.logits": model(image[None]).detach()}, Path(__file__).parent / "torchvision.safetensors")
