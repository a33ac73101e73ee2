"""Times one workload in PyTorch, eager, compiled or as a CUDA graph, as a child of bench.

PyTorch gets its best settings: fused optimizers and, for convolutions, the faster of its two memory formats.
"""

import itertools
import sys
from collections.abc import Callable, Iterator

import torch

import child
import torch_language
import torch_science
import torch_state
import torch_vision
from child import Absent, Job, Request

WORKLOADS: dict[str, Callable[[Request], Iterator[Job]]] = {
    "tiny": torch_vision.tiny,
    "mlp": torch_vision.mlp,
    "cnn": torch_vision.cnn,
    "resnet": torch_vision.resnet,
    "mobile": torch_vision.mobile,
    "unet3d": torch_vision.unet3d,
    "gpt": torch_language.gpt,
    "gpt-large": torch_language.gpt_large,
    "lstm": torch_language.lstm,
    "llama": torch_language.llama,
    "decode": torch_language.decode,
    "formula": torch_science.formula,
    "pinn": torch_science.pinn,
    "metamer": torch_science.metamer,
    "texture": torch_science.texture,
    "gemm": torch_science.gemm,
    "adam": torch_state.adam,
    "save": torch_state.save,
    "load": torch_state.load,
}


def synchronised(r: Request, job: Job) -> Job:
    def run() -> None:
        job.run()
        torch.cuda.synchronize(r.device)

    return job if r.device == "cpu" else Job(run, job.loss)


def graphed(r: Request, job: Job) -> Job:
    """The last iteration of the warm-up is the graph's first. Those before it are on a stream of their own, as a
    capture requires."""
    if r.device == "cpu":
        raise Absent("a CUDA graph needs a GPU")
    stream, graph, calls = torch.cuda.Stream(), torch.cuda.CUDAGraph(), itertools.count(1)

    def run() -> None:
        call = next(calls)
        if call < child.WARM_UPS:
            torch.cuda.synchronize(r.device)
            with torch.cuda.stream(stream):
                job.run()
            return
        if call == child.WARM_UPS:
            try:
                with torch.cuda.graph(graph, stream=stream):
                    job.run()
            except RuntimeError as error:
                raise Absent(str(error).strip().splitlines()[0]) from error
        graph.replay()

    return Job(run, job.loss)


def absent_if_refused(job: Job) -> Job:
    """torch.compile says what it cannot do in the first iteration."""

    def run() -> None:
        try:
            job.run()
        except RuntimeError as error:
            if isinstance(error, torch._dynamo.exc.TorchDynamoException) or "torch.compile" in str(error):
                raise Absent(str(error).strip().splitlines()[0]) from error
            raise

    return Job(run, job.loss)


def main(args: list[str]) -> None:
    r = child.parse(args)
    torch.set_num_threads(r.threads)
    torch.set_default_dtype(torch.float64 if r.dtype == "float64" else torch.float32)
    if r.device != "cpu":  # it slows every call a little
        torch.set_default_device(r.device)
    torch.manual_seed(0)
    jobs = (synchronised(r, graphed(r, job) if r.graph else job) for job in WORKLOADS[r.workload](r))

    def device_mib() -> float:
        return 0 if r.device == "cpu" else torch.cuda.max_memory_reserved(r.device) / 2**20

    child.serve(r, map(absent_if_refused, jobs) if r.compile else jobs, device_mib)


if __name__ == "__main__":
    main(sys.argv[1:])
