"""The calls that a rank makes. Each public method of Driver is one of them."""

from __future__ import annotations

import linecache
import os
import socket
import sys
import threading
from datetime import timedelta
from types import ModuleType
from typing import Any

import torch
import torch.distributed as dist

from epbench.adapter import Adapter, Case
from epbench.arrays import Arrays
from epbench.channel import STACKS, Channel
from epbench.steps import Batch, Stepper

# The job keeps the deadlines, and can say who is to blame, so torch's must not come first.
STORE_TIMEOUT = timedelta(days=2)


class Driver:
    adapter: Adapter
    arrays: Arrays
    stepper: Stepper

    def __init__(self, channel: Channel) -> None:
        self.channel = channel

    def open(
        self,
        *,
        filename: str,
        source: str,
        factory: str,
        case: dict[str, Any],
        gpu: int | None,
        areas: dict[str, list[int]],
        routings: int,
        hooks: bool,
        cpu_cache_bytes: int,
    ) -> dict[str, object]:
        """Loads the adapter and its library, and describes them."""
        torch.set_grad_enabled(False)
        device = open_device(gpu)
        module = load_module(filename, source)
        if not hasattr(module, factory):
            raise NameError(f"the header of {filename} names the adapter {factory}, which the file does not define")
        adapter = self.adapter = getattr(module, factory)(Case(device=device, **case))
        self.arrays = Arrays(adapter, self.channel.memory, areas, routings)
        cache_bytes = cpu_cache_bytes if gpu is None else 2 * torch.cuda.get_device_properties(gpu).L2_cache_size
        self.stepper = Stepper(adapter, self.arrays, self.channel, hooks, cache_bytes)
        return {
            "pid": os.getpid(),
            "output_rows": adapter.output_rows,
            "weighting": adapter.weighting.value,
            "roundings": adapter.roundings,
            **self.describe(),
        }

    def describe(self) -> dict[str, object]:
        """Says what may be known only once the library has connected."""
        adapter = self.adapter
        return {
            "library": adapter.library,
            "version": str(adapter.version),
            "covers": adapter.covers,
            "clock": self.stepper.clock.name,
            "degraded": list(adapter.degraded),
            "over_nccl": adapter.over_nccl,
            "emulated": any(is_stand_in(module) for module in list(sys.modules.values())),
            "libraries": {
                "python": {"path": sys.executable, "version": sys.version.split()[0]},
                "torch": {"path": os.path.dirname(torch.__file__), "version": torch.__version__},
            },
        }

    def serve_store(self, address: str, interface: str) -> int:
        """Starts the ranks' store, and returns its port. Left to itself, torch would listen on every address."""
        family = socket.AF_INET6 if ":" in address else socket.AF_INET
        listener = socket.create_server((address, 0), family=family, backlog=socket.SOMAXCONN)
        port: int = listener.getsockname()[1]
        self.use_store(address, port, interface, listener.detach())
        return port

    def use_store(self, address: str, port: int, interface: str, listener: int | None = None) -> None:
        # Gloo would otherwise go by the host's name, which many systems resolve to loopback.
        os.environ.setdefault("GLOO_SOCKET_IFNAME", interface)
        serves = listener is not None
        self.adapter.store = dist.TCPStore(
            address, port, is_master=serves, timeout=STORE_TIMEOUT, wait_for_workers=False, master_listen_fd=listener
        )

    def init(self, variables: dict[str, str]) -> None:
        os.environ.update(variables)
        self.adapter.init()
        self.stepper.clock.synchronize()

    def destroy(self) -> None:
        # What the library returned may point into the buffers that it is about to free.
        self.stepper.graphs = None
        self.stepper.handle = None
        self.stepper.combined = None
        self.stepper.masked = []
        self.adapter.destroy()

    def connect(self, peers: list[int]) -> None:
        self.stepper.graphs = None
        self.adapter.connect(peers)
        self.stepper.clock.synchronize()

    def disconnect(self, peers: list[int]) -> None:
        self.stepper.graphs = None
        self.adapter.disconnect(peers)
        self.stepper.clock.synchronize()

    def set_masks(self, peers: list[int], masked: list[int]) -> None:
        for peer in peers:
            self.adapter.set_mask(peer, peer in masked)

    def query_masks(self) -> list[int]:
        return self.adapter.masked()

    def barrier(self, ranks: list[int]) -> None:
        self.stepper.ranks = ranks
        self.stepper.barrier()

    def run(self, ranks: list[int], batch: dict[str, Any]) -> dict[str, object]:
        stepper = self.stepper
        stepper.ranks = ranks
        return {
            "taken": stepper.run(Batch(**batch)),
            "masked_in_dispatch": stepper.masked_in_dispatch,
            "masked_in_combine": stepper.masked_in_combine,
        }

    def poison(self) -> None:
        """Fresh tokens already tell a dispatch's rows from all earlier ones."""
        self.arrays.y.fill_(torch.nan)
        if isinstance(self.stepper.combined, torch.Tensor):
            self.stepper.combined.fill_(torch.nan)

    def load_tokens(self) -> None:
        self.arrays.load_tokens()

    def load_weights(self, routing: int) -> None:
        self.arrays.load_weights(routing)

    def load_outputs(self, count: int) -> None:
        self.arrays.load_outputs(count)

    def repeat_outputs(self, period: int) -> None:
        self.arrays.repeat_outputs(period)

    def count_received(self) -> int:
        return len(self.adapter.received(self.stepper.handle).rows)

    def store_received(self, room: int) -> int:
        return self.arrays.store_received(self.adapter.received(self.stepper.handle), room)

    def store_combined(self) -> None:
        self.arrays.store_combined(self.stepper.combined)


def open_device(gpu: int | None) -> torch.device:
    if gpu is None:
        return torch.device("cpu")
    if not torch.cuda.is_available():
        raise RuntimeError(
            f"torch {torch.__version__} cannot use the GPU; install a build for CUDA, or pass --device=cpu"
        )
    torch.cuda.set_device(gpu)
    threading.Thread(target=tell_whether_busy, args=(torch.cuda.current_stream(),), daemon=True).start()
    return torch.device("cuda", gpu)


def tell_whether_busy(stream: torch.cuda.Stream) -> None:
    """Sleeps until the rank suspects a hang. Any line of Python may be waiting for the GPU, so a stack cannot tell."""
    while os.read(STACKS, 1):
        os.write(STACKS, b"idle" if stream.query() else b"busy")


def load_module(filename: str, source: str) -> ModuleType:
    """Runs an adapter's source, which need not be a file on this node."""
    module = sys.modules["epbench_adapter"] = ModuleType("epbench_adapter")
    module.__file__ = filename
    linecache.cache[filename] = (len(source), None, source.splitlines(keepends=True), filename)
    exec(compile(source, filename, "exec", dont_inherit=True), vars(module))
    return module


def is_stand_in(module: object) -> bool:
    """A module that plays a library or a device declares that, so that its times cannot pass for real ones."""
    return isinstance(module, ModuleType) and "EPBENCH_STAND_IN" in vars(module)
