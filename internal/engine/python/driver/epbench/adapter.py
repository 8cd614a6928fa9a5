"""What an adapter is given, and what it must do. docs/engines.md describes the header of its file."""

from __future__ import annotations

import enum
import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor

# A payload is BF16 rows, or quantised rows and their scales.
Payload = Tensor | tuple[Tensor, Tensor]
Hook = Callable[[], object]


@dataclass(frozen=True)
class Case:
    """What is being measured, as one rank sees it."""

    rank: int
    ranks: int
    node_of: list[int]
    tokens_by_rank: list[int]
    # Experts have contiguous ids, so rank 0 holds the first of them.
    experts_by_rank: list[int]
    hidden: int
    topk: int
    # These are the values of --dtype and --protocol.
    dtype: str
    protocol: str
    # The bytes of a dispatched row's channels, and of its scales.
    channel_bytes: int
    scale_bytes: int
    # Tokens of a prequantised dtype come as those two arrays of bytes, and not as BF16.
    prequantised: bool
    # No step gives this rank's experts more picks than this.
    most_picks: int
    device: torch.device
    # Under a graph, dispatch and combine are captured, so they must not wait for the device.
    graph: bool
    # These say whether set_mask() will be called, and whether ranks will come and go.
    masks: bool
    elastic: bool
    # nvlink is False under --nvlink-backend=none. nics is empty where the library is to choose.
    nvlink: bool
    nics: list[str]
    # These are the NICs of all the node's ranks. NCCL needs the same list on each of them.
    node_nics: list[str]
    use_etcd: bool
    timeout_seconds: float
    # Every option in the file's header, with its default or the value of --engine-option.
    options: dict[str, Any]

    @property
    def most_tokens(self) -> int:
        return max(self.tokens_by_rank)

    @property
    def experts(self) -> int:
        return sum(self.experts_by_rank)

    @property
    def local_experts(self) -> int:
        return self.experts_by_rank[self.rank]


class Weighting(enum.Enum):
    """Who multiplies the experts' outputs by their weights."""

    # Combine takes an output for each pick, and weights it.
    LIBRARY = 0
    # Combine only adds. epbench gives it, outside the clock, a weighted output for each pick,
    CALLER_BY_PICK = 1
    # or, for each token that came, the weighted sum over this rank's experts.
    CALLER_BY_RANK = 2


@dataclass
class Received:
    """The rows that a dispatch brought. The tensors after `payload` have an entry for each pick."""

    # All leading dimensions count as one, and rows that hold no pick are ignored.
    payload: Payload
    # The index of the pick's row. Combine must take the pick's output from the same index.
    rows: Tensor
    # The pick's expert, counted from this rank's first.
    experts: Tensor
    # The rest is checked if it is given. Rows are otherwise known by their content.
    sources: Tensor | None = None
    tokens: Tensor | None = None
    weights: Tensor | None = None

    @classmethod
    def by_rank(cls, payload: Payload, ids: Tensor, weights: Tensor | None = None) -> Received:
        """For a row for each (token, rank), with its [rows, topk] local expert ids or -1."""
        rows, slots = (ids >= 0).nonzero(as_tuple=True)
        return cls(payload, rows, ids[rows, slots], weights=None if weights is None else weights[rows, slots])

    @classmethod
    def by_expert(cls, payload: Payload, starts: Tensor, counts: Tensor) -> Received:
        """For padded or packed rows, where each expert has `counts` rows from its index in `starts`."""
        experts, offsets = expand_runs(counts)
        return cls(payload, starts.to(experts)[experts] + offsets, experts)


def expand_runs(lengths: Tensor) -> tuple[Tensor, Tensor]:
    """For runs of these lengths, returns each element's run and its offset in that run."""
    lengths = lengths.flatten().long()
    runs = torch.repeat_interleave(lengths)
    starts = lengths.cumsum(0) - lengths
    return runs, torch.arange(len(runs), device=runs.device) - starts[runs]


class Adapter:
    """One rank's side of a library.

    All ranks get the same calls: init, connect, any number of steps, disconnect, destroy. The control
    mode times and repeats them. Only dispatch and combine are inside a step's clock, so they should
    call the library as a serving engine would, and do nothing else. They must keep what a step needs
    in its handle, and not in self, since a graph replays them without running any Python.
    """

    # The constructor sets those of the following that the class does not.

    # The library that was really imported, and its version.
    library = ""
    version = ""
    # What is inside the clock, in a few words for the record.
    covers = "the library's dispatch and combine"
    # Reasons why the figures are not the library's own, such as a fallback that an option allowed.
    degraded: Sequence[str] = ()
    # NCCL carries the rows and was given case.node_nics, though the header names another transport.
    over_nccl = False
    # The number of rows that combine's input has room for.
    output_rows: int
    weighting = Weighting.LIBRARY
    # 0 says that combine has exactly epbench's arithmetic. Otherwise this is the most times that one
    # term, or a sum that holds it, is rounded to BF16, counting one that epbench does as the caller.
    roundings = 0
    ids_dtype = torch.int64

    # All ranks that are running share this store. It is there from the first connect on.
    store: dist.Store

    def __init__(self, case: Case) -> None:
        self.case = case
        self._groups = itertools.count()

    def init(self) -> None:
        """Allocates and registers the library's buffers."""

    def destroy(self) -> None:
        """Undoes init, whether or not peers are still connected."""
        self.leave_group()

    def connect(self, peers: list[int]) -> None:
        """Connects to the peers: all other ranks, unless the run is elastic. The list may be empty."""
        self.join_group()

    def disconnect(self, peers: list[int]) -> None:
        self.leave_group()

    def join_group(self, backend: str | None = None) -> dist.ProcessGroup:
        """Makes torch's default process group of all ranks: by default NCCL on GPUs, and gloo on CPUs."""
        case = self.case
        backend = backend or ("gloo" if case.device.type == "cpu" else "nccl")
        store = dist.PrefixStore(f"group{next(self._groups)}", self.store)
        # With a device, NCCL connects now and not in the first step.
        device = None if backend == "gloo" else case.device
        dist.init_process_group(backend, store=store, rank=case.rank, world_size=case.ranks, device_id=device)
        assert dist.group.WORLD is not None
        return dist.group.WORLD

    def leave_group(self) -> None:
        if dist.is_initialized():
            dist.destroy_process_group()

    def barrier(self, ranks: list[int]) -> None:
        """Holds this rank, or its stream, until all of these ranks have called it."""
        on_gpu = self.case.device.type == "cuda"
        if not dist.is_initialized() or len(ranks) < self.case.ranks:
            if on_gpu:
                torch.cuda.synchronize()
            self.meet(ranks)
        elif on_gpu:
            # dist.barrier would hold the host too, and the GPU would then wait for each launch inside the clock.
            dist.all_reduce(torch.zeros(1, device=self.case.device))
        else:
            dist.barrier()

    def meet(self, ranks: list[int]) -> None:
        """Is a barrier through the store. It is slow, but unlike a library's own it never gives up on a peer."""
        name = f"meeting/{ranks}"
        # Only the store keeps count, since each phase of an elastic run has a new one.
        number, earlier_arrivals = divmod(self.store.add(name, 1) - 1, len(ranks))
        if earlier_arrivals == len(ranks) - 1:
            self.store.delete_key(f"{name}/{number - 1}")
            self.store.set(f"{name}/{number}", "")
        self.store.wait([f"{name}/{number}"])

    def prepare_tokens(self, x: Payload) -> Payload:
        """Turns BF16 [tokens, hidden], or prequantised bytes, into what dispatch takes, outside the clock."""
        return x

    def view_outputs(self, y: Tensor) -> Tensor:
        """Returns the view of BF16 [output_rows, hidden] that combine takes, outside the clock."""
        return y

    def dispatch(self, x: Any, ids: Tensor, weights: Tensor) -> Any:
        """Sends the tokens, and returns a handle for received and combine.

        The ids and the float32 weights are [tokens, topk]. An id of -1 picks no expert.
        """
        raise NotImplementedError(f"{type(self).__name__} has no dispatch method")

    def combine(self, y: Tensor, ids: Tensor, weights: Tensor, handle: Any) -> Tensor:
        """Sends the experts' outputs back, and returns BF16 [tokens, hidden]. A handle may be used many times."""
        raise NotImplementedError(f"{type(self).__name__} has no combine method")

    def received(self, handle: Any) -> Received:
        """Says where a dispatch left its rows, outside the clock."""
        raise NotImplementedError(f"{type(self).__name__} has no received method")

    def send_dispatch(self, x: Any, ids: Tensor, weights: Tensor) -> tuple[Any, Hook]:
        """For the feature "hooks": a dispatch that only sends, and the hook that receives."""
        raise NotImplementedError(f"{type(self).__name__} has no send_dispatch method")

    def send_combine(self, y: Tensor, ids: Tensor, weights: Tensor, handle: Any) -> tuple[Tensor, Hook]:
        """For the feature "hooks": a combine that only sends, and the hook that receives."""
        raise NotImplementedError(f"{type(self).__name__} has no send_combine method")

    def set_mask(self, peer: int, masked: bool) -> None:
        """For the feature "masks": leaves a connected peer out of steps, or takes it in again."""
        raise NotImplementedError(f"{type(self).__name__} has no set_mask method")

    def masked(self) -> list[int]:
        """Asks the library which ranks it leaves out, be that for a mask, a timeout or no connection."""
        return []
