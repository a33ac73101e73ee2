"""Writes the files in ordinary/: what people save beside their weights, and files of other kinds.

Wherever a file has a model, it is a Linear(3, 2) whose weight counts from 0 and whose bias is [6, 7].
"""

import argparse
import collections
import dataclasses
import datetime
import enum
import io
import os
import pickle
import struct
import tarfile
import zipfile
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple
from unittest.mock import patch

import numpy as np
import torch
from safetensors.torch import save_file
from torch import Tensor, nn


class Phase(enum.Enum):
    TRAIN = 1


class Attributes(dict):
    pass


class History(list):
    pass


class Scores(NamedTuple):
    loss: float
    accuracy: float


class Marked(Tensor):
    pass


@dataclasses.dataclass
class Checkpoint:
    model: dict[str, Tensor]
    epoch: int


class Reduced:
    """Is pickled as the given call, for forms that only another device or version writes."""

    def __init__(self, *call: Any) -> None:
        self.call = call

    def __reduce__(self) -> tuple[Any, ...]:
        return self.call


def linear() -> nn.Linear:
    net = nn.Linear(3, 2)
    net.load_state_dict({"weight": torch.arange(6.0).reshape(2, 3), "bias": torch.tensor([6.0, 7.0])})
    return net


def stepped(kind: type[torch.optim.Optimizer]) -> torch.optim.Optimizer:
    net = linear()
    optimizer = kind(net.parameters())

    def loss() -> Tensor:
        optimizer.zero_grad()
        value = net(torch.ones(3)).square().sum()
        value.backward()
        return value

    optimizer.step(loss)
    return optimizer


def save_everywhere(value: Any, name: str) -> None:
    for protocol in 1, 2, 5:
        torch.save(value, f"{name}-{protocol}.pt", pickle_protocol=protocol)
    # The legacy format would hold the path and the source of each module's class.
    with patch("torch.serialization.get_source_lines_and_file", return_value=([], 0, "")):
        torch.save(value, f"{name}-legacy.pt", _use_new_zipfile_serialization=False)


def unknown_values(weights: dict[str, Tensor]) -> None:
    torch.save({"model": weights, "args": argparse.Namespace(lr=0.1)}, "namespace.pt")
    torch.save({"model": weights, "version": torch.__version__}, "version.pt")
    loop = argparse.Namespace()
    loop.parent = [loop]
    save_everywhere({
        "model": weights, "path": PurePosixPath("runs/a"), "phase": Phase.TRAIN, "day": datetime.date(2020, 1, 2),
        "class": nn.ReLU, "loss": nn.CrossEntropyLoss(), "loop": loop, "opt": stepped(torch.optim.Adam),
        "args": argparse.Namespace(lr=0.1, class_weights=torch.ones(2)), "by_phase": {Phase.TRAIN: Phase.TRAIN},
        "sparse": torch.eye(2).to_sparse(), "complex": torch.ones(2, dtype=torch.complex64),
        "quantized": torch.quantize_per_tensor(torch.ones(2), 0.1, 0, torch.qint8),
        "meta": torch.ones(2, device="meta"), "dates": np.array(["2020-01-02"], "datetime64[D]"),
    }, "unknown")
    torch.save(Checkpoint(weights, 3), "dataclass.pt")
    torch.save(Attributes(model=weights, epoch=3), "subclass.pt")
    derived = {"settings": Attributes(width=2), "history": History([0.5, 0.25]), "scores": Scores(0.5, 0.75)}
    torch.save({"model": weights} | derived, "derived.pt")
    whole = linear()
    whole.register_buffer("cache", torch.ones(1), persistent=False)
    torch.save({"model": whole, "epoch": 3}, "whole_module.pt")


def known_values(weights: dict[str, Tensor]) -> None:
    torch.save({"model": weights, "best": np.mean([0.5, 0.7])}, "numpy_scalar.pt")
    block = np.arange(24, dtype=np.float32).reshape(2, 3, 4)
    save_everywhere({
        "half": np.float16(1.5), "count": np.int64(-(2**60) - 1), "flag": np.bool_(True), "word": np.str_("café"),
        "seed": np.uint64(2**64 - 1), "losses": np.array([0.5, 0.25]), "names": np.array([["a", "bé"], ["", "c"]]).T,
        "mixed": np.array([1, 2], object), "swapped": np.array([1, -2], ">i2"), "columns": np.asfortranarray(block),
        "turned": block.transpose(1, 2, 0), "none": np.zeros((0, 2)),
        "recent": collections.deque([1, 2], 5), "seen": {3}, "frozen": frozenset([4]), "span": range(5, 0, -2),
        "votes": collections.Counter("aab"), "history": collections.defaultdict(list, loss=[0.5]),
        "pairs": {(1, 2): 3}, "epochs": [{"loss": 0.5}], "large": 2**63, "raw": b"\x00\xff", "z": 1 - 2j,
        "device": torch.device("cuda", 1), "dtype": torch.float16, "size": torch.Size([2, 3]),
    }, "values")


def tensor_forms() -> None:
    torch.save({"table": nn.Buffer(torch.ones(3))}, "buffer.pt")
    count = torch.arange(3.0)
    tagged = nn.Parameter(count)
    tagged.tag = Phase.TRAIN
    plain = count.__reduce_ex__(2)
    torch.save({
        "subclass": count.as_subclass(Marked), "parameter": nn.Parameter(count), "tagged": tagged,
        "negated": torch._neg_view(-count),
        "first": Reduced(torch._utils._rebuild_tensor, plain[1][:4]),
        "typed": Reduced(torch._tensor._rebuild_from_type, (plain[0], Marked, plain[1], {})),
        "xla": Reduced(torch._utils._rebuild_device_tensor_from_cpu_tensor, (count, count.dtype, "xla:0", False)),
        "old_xla": Reduced(torch._utils._rebuild_xla_tensor, (count.numpy(), torch.bfloat16, "xla:0", False)),
        "storage": count.storage(),
    }, "forms.pt")


def dtypes() -> None:
    """Each tensor comes with what PyTorch widens it to."""
    narrow, wide = {}, {}
    for name in "e4m3fn", "e5m2", "e4m3fnuz", "e5m2fnuz", "e8m0fnu":
        narrow[name] = torch.arange(256).to(torch.uint8).view(getattr(torch, "float8_" + name))
        wide[name] = narrow[name].float()
    for name in "int8", "int16", "int32", "uint16", "uint32", "uint64":
        limits = torch.iinfo(getattr(torch, name))
        wide[name] = torch.tensor([limits.min, 1, min(limits.max, 2**63 - 1)])
        narrow[name] = wide[name].to(getattr(torch, name))
    torch.save(narrow, "narrow.pt")
    save_file(narrow, "narrow.safetensors")
    save_file(wide, "wide.safetensors")
    save_file({"w": torch.ones(2), "ids": torch.ones(3, dtype=torch.int32)}, "int32.safetensors")
    save_file({
        "model.w": torch.ones(2), "z": torch.ones(2, dtype=torch.complex64),
        "packed": torch.ones(2, dtype=torch.uint8).view(torch.float4_e2m1fn_x2),
        "hash": torch.tensor([2**63], dtype=torch.uint64),
    }, "unread.safetensors", {"author": "someone"})


def containers(weights: dict[str, Tensor]) -> None:
    torch.serialization.set_crc32_options(False)
    torch.save(weights, "no_crc.pt")
    torch.serialization.set_crc32_options(True)
    saved = io.BytesIO()
    torch.save({name: torch.from_numpy(value.numpy().byteswap()) for name, value in weights.items()}, saved)
    with zipfile.ZipFile(saved) as little, zipfile.ZipFile("big_endian.pt", "w", zipfile.ZIP_DEFLATED) as big:
        for name in little.namelist():
            big.writestr(name, b"big" if name.endswith("byteorder") else little.read(name))
    assert torch.load("big_endian.pt")["bias"].tolist() == [6, 7]


def first_format(weights: dict[str, Tensor]) -> None:
    """PyTorch no longer writes its tar format. It still reads it, and so checks this file."""

    class Pickler(pickle.Pickler):
        def persistent_id(self, value: Any) -> str | None:
            return {id(weights["weight"]): "3", id(weights["bias"]): "4"}.get(id(value))

    def dumps(*values: Any) -> bytes:
        return b"".join(pickle.dumps(value, 2) for value in values)

    pickled = io.BytesIO()
    parameter = Reduced(nn.Parameter, (), (weights["weight"], None, None, True, False))
    Pickler(pickled, 2).dump(collections.OrderedDict(weight=parameter, bias=weights["bias"]))
    members = {
        "sys_info": dumps({"protocol_version": 1000}),
        "pickle": pickled.getvalue(),
        "tensors": dumps(2, (3, 1, torch.FloatTensor)) + struct.pack("<6q", 2, 2, 3, 3, 1, 0)
        + dumps((4, 2, torch.FloatTensor)) + struct.pack("<4q", 1, 2, 1, 1),
        "storages": dumps(1, (1, "cpu", torch.FloatStorage)) + struct.pack("<q8f", 8, *range(8)) + dumps([(2, 1, 5, 3)]),
    }
    with tarfile.open("tar.pt", "w", format=tarfile.PAX_FORMAT) as archive:
        for name, data in members.items():
            member = tarfile.TarInfo(name)
            member.size, member.mtime = len(data), 0.5
            archive.addfile(member, io.BytesIO(data))
    loaded = torch.load("tar.pt", weights_only=False)
    assert all(torch.equal(loaded[name], weights[name]) for name in weights)


def layouts(weights: dict[str, Tensor]) -> None:
    adam = stepped(torch.optim.Adam)
    torch.save({"model_state": weights, "optimizer_state": adam.state_dict()}, "other_keys.pt")
    torch.save(adam.state_dict(), "bare_optimizer.pt")
    torch.save({"epoch": None, "model_state_dict": weights}, "none_beside.pt")
    torch.save({"model": "linear", "run": [None, {"weights": weights}]}, "nested.pt")
    torch.save({"G": weights, "D": nn.Linear(3, 2).state_dict(), "opt": adam.state_dict()}, "two_models.pt")
    torch.save({"model.weight": weights["weight"], "head.bias": weights["bias"]}, "flat.pt")
    scheduler = torch.optim.lr_scheduler.MultiStepLR(adam, [2, 4])
    torch.save({
        "net": weights, "lbfgs": stepped(torch.optim.LBFGS).state_dict(), "scheduler": scheduler.state_dict(),
        "a.b": torch.ones(1), "a": {"b": torch.zeros(1)}, "keys": {1: "int", "1": "str", None: 0.5, (1, 2): (), "": {}},
        "again": weights["bias"], "seen": {3}, "raw": b"\x00\xff", "large": -(2**70), "z": 1j, "nan": float("nan"),
        "device": torch.device("cuda", 1), "dtype": torch.float16, "size": torch.Size([2, 3]), "empty": [[], ()],
    }, "odd_keys.pt")
    norm = nn.BatchNorm1d(2)
    norm.running_mean += 3
    torch.save({name: value for name, value in norm.state_dict().items() if "tracked" not in name}, "untracked.pt")


def other_kinds(weights: dict[str, Tensor]) -> None:
    Path("pointer.pt").write_text(f"version https://git-lfs.github.com/spec/v1\noid sha256:{'0' * 64}\nsize 1234\n")
    Path("pickle.pkl").write_bytes(pickle.dumps(weights))
    np.savez("arrays.npz", x=np.ones(3))
    torch.jit.script(nn.Identity()).save("script.pt")
    # Its records for debugging name the files of the Python that wrote it.
    with zipfile.ZipFile("script.pt") as script:
        records = {name: script.read(name) for name in script.namelist() if "debug" not in name}
    with zipfile.ZipFile("script.pt", "w") as script:
        for name, data in records.items():
            script.writestr(name, data)


os.chdir(Path(__file__).parent / "ordinary")
torch.manual_seed(1)
for write in unknown_values, known_values, containers, first_format, layouts, other_kinds:
    write(linear().state_dict())
tensor_forms()
dtypes()
