"""PyTorch's legs of a relay: it trains each case for 20 steps, waits for ferry's 20, and then finishes and compares."""

import sys
from collections.abc import Callable
from pathlib import Path

import torch
from torch import Tensor, nn, optim
from torch.optim import lr_scheduler as lr

torch.set_default_dtype(torch.float64)
torch.set_num_threads(1)


class Transformer(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.tokens = nn.Embedding(5, 8)
        self.block = nn.TransformerEncoderLayer(8, 2, 16, 0.0, "gelu", batch_first=True, norm_first=True)
        self.head = nn.Linear(8, 5, bias=False)
        self.head.weight = self.tokens.weight
        self.places = nn.Parameter(torch.randn(3, 8))

    def forward(self, x: Tensor) -> Tensor:
        return self.head(self.block(self.tokens(x) + self.places)).mean(1)


MODELS: dict[str, Callable[[], tuple[nn.Module, Tensor]]] = {
    "mlp": lambda: (nn.Sequential(nn.Linear(5, 5), nn.Tanh(), nn.Linear(5, 5)), torch.randn(6, 5)),
    "cnn": lambda: (nn.Sequential(nn.Conv2d(1, 2, 3, bias=False), nn.BatchNorm2d(2), nn.ReLU(), nn.Flatten(), nn.Linear(8, 5)), torch.randn(6, 1, 4, 4)),
    "transformer": lambda: (Transformer(), torch.randint(5, (6, 3))),
    "matrix": lambda: (nn.Linear(5, 5, bias=False), torch.randn(6, 5)),
}


def optimizer(name: str, model: nn.Module) -> optim.Optimizer:
    params = list(model.parameters())
    if name == "AdamW":
        groups = [{"params": [p for p in params if p.dim() > 1]}, {"params": [p for p in params if p.dim() < 2], "weight_decay": 0.0}]
        return optim.AdamW(groups, 0.01, eps=1e-4, weight_decay=0.1)
    options = {"SGD": {"momentum": 0.9, "dampening": 0.1}, "Adam": {"eps": 1e-4, "amsgrad": True}, "RMSprop": {"momentum": 0.5, "centered": True}}
    return getattr(optim, name)(params, 0.01, **options.get(name, {}))


SCHEDULES: dict[str, Callable[[optim.Optimizer], lr.LRScheduler]] = {
    "cosine": lambda o: lr.CosineAnnealingLR(o, 60, 1e-4),
    "step": lambda o: lr.StepLR(o, 7, 0.8),
    "linear": lambda o: lr.LinearLR(o, 0.1, 0.9, 50),
    "exponential": lambda o: lr.ExponentialLR(o, 0.97),
    "multistep": lambda o: lr.MultiStepLR(o, [10, 30, 50], 0.5),
    "constant": lambda o: lr.ConstantLR(o, 0.5, 45),
    "polynomial": lambda o: lr.PolynomialLR(o, 70, 2),
    "restarts": lambda o: lr.CosineAnnealingWarmRestarts(o, 6, 2),
    "cyclic": lambda o: lr.CyclicLR(o, 0.01, 0.05, 8, 5, "triangular2"),
    "onecycle": lambda o: lr.OneCycleLR(o, 0.01, 70),
    "warmup": lambda o: lr.SequentialLR(o, [lr.LinearLR(o, 0.1, 1.0, 30), lr.CosineAnnealingLR(o, 40)], [30]),
    "sequence": lambda o: lr.SequentialLR(o, [lr.ExponentialLR(o, 0.9), lr.StepLR(o, 4, 0.5), lr.CosineAnnealingLR(o, 20)], [10, 50]),
    "chain": lambda o: lr.ChainedScheduler([lr.ExponentialLR(o, 0.99), lr.StepLR(o, 9, 0.5)]),
    "lambda": lambda o: lr.LambdaLR(o, lambda step: 1 / (1 + step)),
    "plateau": lambda o: lr.ReduceLROnPlateau(o, factor=0.5, patience=6, cooldown=2),
}


class Run:
    def __init__(self, case: str) -> None:
        model, algorithm, schedule = case.split("-")
        torch.manual_seed(1)
        self.model, self.x = MODELS[model]()
        self.y = torch.randint(5, (6,))
        self.optimizer = optimizer(algorithm, self.model)
        self.scheduler = SCHEDULES[schedule](self.optimizer)
        self.parts = {"model": self.model, "optimizer": self.optimizer, "scheduler": self.scheduler}

    def train(self, steps: int) -> "Run":
        for _ in range(steps):
            self.optimizer.zero_grad()
            nn.functional.cross_entropy(self.model(self.x), self.y).backward()
            self.optimizer.step()
            self.scheduler.step(*([1.0] if isinstance(self.scheduler, lr.ReduceLROnPlateau) else []))
        return self


def main(folder: str, *cases: str) -> None:
    for i, case in enumerate(cases):
        run = Run(case).train(20)
        saved = {name: part.state_dict() for name, part in run.parts.items()}
        torch.save(saved | {"x": run.x, "y": run.y}, Path(folder, case + ".pt"), _use_new_zipfile_serialization=i % 2 == 0)

    print("saved", flush=True)
    sys.stdin.read()  # it ends when ferry has run the second leg

    for case in cases:
        run, saved = Run(case), torch.load(Path(folder, case + ".pt"), weights_only=True)
        for name, part in run.parts.items():
            part.load_state_dict(saved[name])
        got, want = run.train(20).model.state_dict(), Run(case).train(60).model.state_dict()
        print(case, max((got[name] - want[name]).abs().max().item() for name in want))


main(*sys.argv[1:])
