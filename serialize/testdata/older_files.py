"""Writes the files in older/. It needs PyTorch 1.12 and transformers 4.30, which still has optimizers of its own.

Each file is a Linear(3, 2) and its optimizer after two steps, with the weight after a third as "next".
"""

import copy
import os
from pathlib import Path

import torch
from torch import nn, optim
from transformers import optimization

os.chdir(Path(__file__).parent / "older")
KINDS = {name: getattr(optim, name) for name in ("Adam", "AdamW", "RAdam", "Adamax", "NAdam", "SGD")} | {
    "transformers-AdamW": optimization.AdamW,
    "transformers-uncorrected": lambda params, lr: optimization.AdamW(params, lr, correct_bias=False),
    "transformers-Adafactor": lambda params, lr: optimization.Adafactor(params, lr, relative_step=False),
}


def step(model: nn.Module, optimizer: optim.Optimizer) -> None:
    optimizer.zero_grad()
    model(torch.ones(1, 3)).square().sum().backward()
    optimizer.step()


for name, kind in KINDS.items():
    torch.manual_seed(1)
    model = nn.Linear(3, 2)
    optimizer = kind(model.parameters(), 0.01)
    step(model, optimizer)
    step(model, optimizer)
    saved = copy.deepcopy({"model": model.state_dict(), "optimizer": optimizer.state_dict()})
    step(model, optimizer)
    torch.save(saved | {"next": model.weight.detach()}, name + ".pt")
