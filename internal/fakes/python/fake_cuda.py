"""Gives a torch for CPUs enough of CUDA to run the driver's events and graphs. Tensors stay on the CPU.

As on a GPU, a graph replays work on the very tensors that it was captured with, runs no Python of its
caller's, and refuses to capture a call that waits for the device.
"""

import contextlib
import threading
import time
from collections.abc import Callable, Iterator
from functools import partial
from types import SimpleNamespace
from typing import Any

import torch
import torch.distributed as dist
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

EPBENCH_STAND_IN = True

WAITS_FOR_DEVICE = {"item", "tolist", "nonzero", "bincount", "repeat_interleave", "__bool__", "__int__", "cpu"}

# The graph that is being captured, if there is one.
capturing: list["CUDAGraph"] = []
# This is held while the device has work.
busy = threading.Lock()


def launch(work: Callable[[], object]) -> None:
    """Does what a kernel's launch does: runs the work, or adds it to the graph that is being captured."""
    if capturing:
        capturing[0].work.append(work)
    else:
        with busy:
            work()


def synchronize() -> None:
    if capturing:
        raise RuntimeError("CUDA error: operation not permitted when stream is capturing")


class Event:
    def __init__(self, enable_timing: bool = False) -> None:
        assert enable_timing

    def record(self, _stream: object = None) -> None:
        self.moment = time.perf_counter()
        self.reached = False

    def synchronize(self) -> None:
        self.reached = True

    def elapsed_time(self, end: "Event") -> float:
        if not end.reached:
            raise RuntimeError("Both events must be completed before calculating elapsed time")
        return (end.moment - self.moment) * 1e3


class CUDAGraph:
    def __init__(self) -> None:
        self.work: list[Callable[[], object]] = []

    def replay(self) -> None:
        for work in self.work:
            launch(work)


class Recorder(TorchDispatchMode):
    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        """Keeps torch from importing its compiler, which takes seconds."""
        return False

    def __torch_dispatch__(self, operator: Any, _types: Any, args: Any = (), kwargs: Any = None) -> Any:
        call = partial(operator, *args, **kwargs or {})
        result = call()

        def again() -> None:
            for old, new in zip(tree_leaves(result), tree_leaves(call()), strict=True):
                old.copy_(new)

        if not operator.is_view and "empty" not in operator.__name__:
            launch(again)
        return result


@contextlib.contextmanager
def graph(target: CUDAGraph, **_: object) -> Iterator[None]:
    capturing.append(target)
    try:
        with Recorder():  # type: ignore[no-untyped-call]
            yield
    finally:
        capturing.clear()


class OnTheCPU(TorchFunctionMode):
    def __torch_function__(self, function: Any, _types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if function.__name__ in WAITS_FOR_DEVICE:
            synchronize()
        return function(*map(on_cpu, args), **{name: on_cpu(value) for name, value in (kwargs or {}).items()})


def on_cpu(value: object) -> object:
    return torch.device("cpu") if isinstance(value, torch.device) else value


def install() -> None:
    vars(torch.cuda).update(
        is_available=lambda: True,
        set_device=lambda _: None,
        current_stream=lambda: SimpleNamespace(query=lambda: not busy.locked()),
        get_device_properties=lambda _: SimpleNamespace(L2_cache_size=1 << 20, multi_processor_count=132),
        synchronize=synchronize,
        Event=Event,
        CUDAGraph=CUDAGraph,
        graph=graph,
    )
    init_process_group = dist.init_process_group
    exchange = dist.all_to_all_single
    vars(dist).update(
        init_process_group=lambda _backend, device_id, **rest: init_process_group("gloo", **rest),
        all_to_all_single=lambda *arguments: launch(partial(exchange, *arguments)),
    )
    OnTheCPU().__enter__()  # type: ignore[no-untyped-call]
