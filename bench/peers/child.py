"""What every peer does as a child of bench.

A child makes three iterations, prints a line after each, and then answers with a line of JSON: its loss, or why it is
absent. For each line that comes in, it times iterations and answers again.
"""

import argparse
import json
import math
import os
import statistics
import sys
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import NamedTuple

WARM_UPS = 3


class Absent(Exception):
    """The peer cannot do the workload."""


class Job(NamedTuple):
    # One iteration, which returns when its work is done.
    run: Callable[[], object]
    # A figure that the iterations so far decide.
    loss: Callable[[], float]


@dataclass
class Request:
    """The command line. Indexing it gives a setting that is a number."""

    workload: str
    settings: dict[str, str]
    start: str
    device: str
    threads: int
    seconds: float
    compile: bool
    graph: bool
    steps_only: bool

    def __getitem__(self, key: str) -> int:
        return int(self.settings[key])

    @property
    def dtype(self) -> str:
        return self.settings.get("dtype", "float32")


def parse(args: list[str]) -> Request:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workload", help="with all of its settings, such as formula/width=100/batch=50")
    parser.add_argument("--start", default="", help="a safetensors file of the parameters and inputs")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--threads", type=int, default=os.cpu_count())
    parser.add_argument("--seconds", type=float, default=2.0)
    parser.add_argument("--compile", action="store_true", help="use torch.compile")
    parser.add_argument("--graph", action="store_true", help="capture an iteration as one CUDA graph")
    parser.add_argument("--steps-only", action="store_true", help="compute no loss, and try only the first job")
    options = vars(parser.parse_args(args))
    options["device"] = options["device"].removesuffix("+exact")  # which is ferry's alone
    workload, *pairs = options.pop("workload").split("/")
    return Request(workload, dict(pair.split("=") for pair in pairs), **options)


def peak_mib() -> float:
    if not os.path.exists("/proc/self/status"):
        return 0
    with open("/proc/self/status") as status:
        return int(status.read().split("VmHWM:")[1].split()[0]) / 1024


def measure(job: Job, seconds: float) -> float:
    """The median of the iterations within a period, or of one, in milliseconds."""
    times: list[float] = []
    end = time.perf_counter() + seconds
    while not times or time.perf_counter() < end:
        began = time.perf_counter()
        job.run()
        times.append(time.perf_counter() - began)
    return 1e3 * statistics.median(times)


def rest() -> None:
    """Waits for idle threads to stop spinning, which they would do in the next engine's turn. OpenMP's take 200 ms."""
    nap = 0.02
    for _ in range(15):
        before = time.process_time()
        time.sleep(nap)
        if time.process_time() - before < nap / 20:
            return


def warm_up(request: Request, jobs: Iterable[Job]) -> tuple[list[Job], float]:
    """Returns the jobs, and the loss of the first."""
    ready: list[Job] = []
    for job in jobs:
        for _ in range(WARM_UPS):
            job.run()
            print("stepped", flush=True)
        ready.append(job)
        if request.steps_only:
            return ready, 0
    return ready, ready[0].loss()


def serve(request: Request, jobs: Iterable[Job], device_mib: Callable[[], float] = lambda: 0) -> None:
    """The jobs are ways to do the same work, and the fastest in each turn counts."""

    def answer(**figures: float) -> None:
        if request.seconds > 0:
            rest()
        print(json.dumps(figures | {"peak_mib": peak_mib()}), flush=True)

    try:
        ready, loss = warm_up(request, jobs)
    except Absent as reason:
        print(json.dumps({"absent": str(reason)}), flush=True)
        return
    if not math.isfinite(loss):  # JSON has no word for it
        sys.exit(f"the loss is {loss}")
    answer(loss=loss, device_mib=device_mib())

    times: dict[Job, list[float]] = {job: [] for job in ready}
    for _ in sys.stdin:
        for job, turns in times.items():
            turns.append(measure(job, request.seconds))
        answer(loss=loss, ms=min(turns[-1] for turns in times.values()))
        # A way that has been far behind in each of several turns is not worth timing again.
        best = min(min(turns) for turns in times.values())
        times = {job: turns for job, turns in times.items() if len(turns) < 4 or min(turns) <= 1.5 * best}
