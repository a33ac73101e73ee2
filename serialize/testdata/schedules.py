"""Loads each file NAME.STEP.pt of a folder, and steps its scheduler to the end.

It prints JSON with the rates from STEP on, by the file's name: those of the loaded scheduler, and of an unbroken one.
"""

import json
import sys
import warnings
from collections.abc import Callable
from pathlib import Path

import torch
from torch.optim import SGD, Optimizer
from torch.optim import lr_scheduler as lr

END = 30
Builder = Callable[[Optimizer], lr.LRScheduler]

SCHEDULES: dict[str, Builder] = {
    "cosine": lambda o: lr.CosineAnnealingLR(o, END, 1e-4),
    "step": lambda o: lr.StepLR(o, 7, 0.8),
    "linear": lambda o: lr.LinearLR(o, 0.1, 0.9, 20),
    "exponential": lambda o: lr.ExponentialLR(o, 0.9),
    "multistep": lambda o: lr.MultiStepLR(o, [4, 10, 10, 20], 0.5),
    "constant": lambda o: lr.ConstantLR(o, 0.5, 15),
    "polynomial": lambda o: lr.PolynomialLR(o, 20, 2),
    "restarts": lambda o: lr.CosineAnnealingWarmRestarts(o, 4, 2),
    "cyclic": lambda o: lr.CyclicLR(o, 0.1, 0.5, 4, 3, "triangular2"),
    "onecycle": lambda o: lr.OneCycleLR(o, 0.1, END + 1),
    "lambda": lambda o: lr.LambdaLR(o, lambda step: 1 / (1 + step)),
    "chain": lambda o: lr.ChainedScheduler([lr.ExponentialLR(o, 0.9), lr.MultiStepLR(o, [9], 0.5)]),
    "sequence": lambda o: lr.SequentialLR(o, [lr.ExponentialLR(o, 0.9), lr.MultiStepLR(o, [3], 0.5)], [10]),
}


def after_warmup(name: str, o: Optimizer) -> lr.LRScheduler:
    rise = lr.LinearLR(o, 0.1, 1.0, 5)
    # SequentialLR cannot hand over to another of its kind, nor to a ChainedScheduler.
    if name == "sequence":
        return lr.SequentialLR(o, [rise, lr.ExponentialLR(o, 0.9), lr.MultiStepLR(o, [3], 0.5)], [5, 15])
    if name == "chain":
        return lr.SequentialLR(o, [rise, lr.LambdaLR(o, lambda step: 0.9**step * (0.5 if step >= 9 else 1))], [5])
    return lr.SequentialLR(o, [rise, SCHEDULES[name](o)], [5])


def rates(name: str, start: int, path: Path | None) -> list[float]:
    optimizer = SGD(torch.nn.Linear(3, 2).parameters(), 0.1, 0.9)
    inner = name.removeprefix("warmup-")
    scheduler = SCHEDULES[name](optimizer) if inner == name else after_warmup(inner, optimizer)
    if path:
        saved = torch.load(path, weights_only=True, mmap=True)
        optimizer.load_state_dict(saved["optimizer"])
        scheduler.load_state_dict(saved["scheduler"])
    seen = [optimizer.param_groups[0]["lr"]]
    for _ in range(start, END):
        optimizer.step()
        scheduler.step()
        seen.append(optimizer.param_groups[0]["lr"])
    return seen


warnings.simplefilter("ignore")
results = {}
for file in Path(sys.argv[1]).iterdir():
    schedule, step = file.stem.split(".")
    results[file.name] = {"loaded": rates(schedule, int(step), file), "unbroken": rates(schedule, 0, None)[int(step):]}
print(json.dumps(results))
