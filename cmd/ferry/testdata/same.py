"""Takes pairs of paths, and fails unless PyTorch loads the same keys, nesting, types and values from both.

The first of a pair is a PyTorch file. The second is one too, or safetensors as Hugging Face's loaders want them.
"""

import sys
from typing import Any

import torch
from safetensors import safe_open


def compare(want: Any, got: Any, name: str) -> None:
    assert type(want) is type(got), f"{name}: {type(want)} against {type(got)}"
    if isinstance(want, torch.Tensor):
        assert want.dtype == got.dtype and torch.equal(want, got), name
    elif isinstance(want, dict):
        assert list(want) == list(got), f"{name}: {list(want)} against {list(got)}"
        assert getattr(want, "_metadata", None) == getattr(got, "_metadata", None), name
        for key in want:
            compare(want[key], got[key], f"{name}[{key!r}]")
    elif isinstance(want, list | tuple):
        for i, (a, b) in enumerate(zip(want, got, strict=True)):
            compare(a, b, f"{name}[{i}]")
    else:
        assert repr(want) == repr(got), f"{name}: {want!r} against {got!r}"


for first, second in zip(sys.argv[1::2], sys.argv[2::2], strict=True):
    original = torch.load(first, weights_only=True)
    if second.endswith(".safetensors"):
        with safe_open(second, "pt") as weights:
            assert weights.metadata()["format"] == "pt", second
            tensors = {key: weights.get_tensor(key) for key in sorted(weights.keys())}
        compare(dict(sorted(original.items())), tensors, second)
    else:
        compare(original, torch.load(second, weights_only=True, mmap=True), second)
