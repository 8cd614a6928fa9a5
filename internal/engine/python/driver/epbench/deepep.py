"""The adapters for the libraries that have DeepEP's calls: DeepEP itself, UCCL-EP and Mooncake."""

from __future__ import annotations

import importlib.metadata
import os
from typing import Any

import torch
from torch import Tensor

from epbench.adapter import Adapter, Case, Payload, Received, Weighting
from epbench.padded import PaddedAdapter
from epbench.quantise import quantise

# DeepEP V1 takes every eight ranks for one node.
RANKS_PER_NODE = 8
# The caller rounds a rank's sum, and the library may round a node's before it rounds the whole.
ROUNDINGS_BY_NODE = 3


def package_version(*packages: str) -> str:
    """Returns the version of the first of the packages that is installed, or "" for a source tree."""
    for package in packages:
        for found in importlib.metadata.distributions(name=package):
            return found.version
    return ""


def note_fallback(adapter: Adapter, what: str) -> None:
    """Refuses a slower path that a library took by itself, unless the user has allowed it."""
    if not adapter.case.options["allow_fallback"]:
        raise RuntimeError(f"{what}; to time that all the same, pass --engine-option allow_fallback=true")
    adapter.degraded = [what]


def check_nodes(case: Case, library: str, advice: str = "") -> None:
    """The normal mode opens the memory of each eight ranks in a row by CUDA IPC, wherever they are."""
    for rank, node in enumerate(case.node_of):
        first = rank - rank % RANKS_PER_NODE
        if node != case.node_of[first]:
            raise ValueError(
                f"{library} does not take ranks {first} and {rank} on different nodes; "
                f"run {RANKS_PER_NODE} ranks in a row on each{advice}"
            )


class GroupAdapter(Adapter):
    """For a buffer whose constructor connects all ranks of a process group, and which has no disconnect."""

    # The library's class of buffers, which a subclass sets.
    buffer_class: Any
    buffer: Any = None

    def make_buffer(self, group: Any) -> Any:
        raise NotImplementedError

    def connect(self, peers: list[int]) -> None:
        case = self.case
        # The libraries expect these from torchrun.
        os.environ["LOCAL_RANK"] = str(case.device.index)
        os.environ["LOCAL_WORLD_SIZE"] = str(case.node_of.count(case.node_of[case.rank]))
        self.buffer = self.make_buffer(self.join_group())

    def release_buffer(self) -> None:
        self.buffer.destroy()

    def disconnect(self, peers: list[int]) -> None:
        self.destroy()

    def destroy(self) -> None:
        if self.buffer is not None:
            self.release_buffer()
            self.buffer = None
        self.leave_group()


class LowLatency(GroupAdapter, PaddedAdapter):
    """DeepEP V1's low-latency mode."""

    def __init__(self, case: Case) -> None:
        super().__init__(case)
        if case.options["num_sms"]:
            raise ValueError("the low-latency kernels choose their own SMs, so num_sms is only for --protocol=ht")
        self.roundings = 1 if case.options["bounded"] else 0
        # Keywords for the buffer that not every library or release has.
        self.buffer_keywords: dict[str, Any] = {}

    def make_buffer(self, group: Any) -> Any:
        case = self.case
        size = self.buffer_class.get_low_latency_rdma_size_hint(self.capacity, case.hidden, case.ranks, case.experts)
        buffer = self.buffer_class(
            group=group,
            num_rdma_bytes=size,
            low_latency_mode=True,
            num_qps_per_rank=case.local_experts,
            explicitly_destroy=True,
            **self.buffer_keywords,
        )
        self.bind(buffer.low_latency_dispatch, buffer.low_latency_combine)
        return buffer

    def release_buffer(self) -> None:
        self.unbind()
        super().release_buffer()


class RowForEachRank(GroupAdapter):
    """For libraries that deliver a token once to each rank, and only add in combine.

    A handle is what the library's dispatch returned: (rows, local ids, weights, ..., its own handle, event).
    """

    covers = "the library's dispatch and combine; not quantising, nor the weighted sum over a rank's experts"
    weighting = Weighting.CALLER_BY_RANK

    def __init__(self, case: Case) -> None:
        super().__init__(case)
        if not case.nvlink:
            raise ValueError("the library does not take --nvlink-backend=none with --protocol=ht")
        self.capacity = max(1, case.most_tokens)
        # Under a graph the host never learns how many rows came, so the library returns the most that could.
        most_rows = case.ranks * self.capacity
        self.output_rows = most_rows if case.graph else min(most_rows, case.most_picks)

    def prepare_tokens(self, x: Payload) -> Payload:
        return quantise(x, self.case.dtype)

    def combine(self, y: Tensor, ids: Tensor, weights: Tensor, handle: Any) -> Tensor:
        combined: Tensor = self.buffer.combine(x=y[: len(handle[1])], handle=handle[-2])[0]
        return combined

    def received(self, handle: Any) -> Received:
        return Received.by_rank(*handle[:3])


class Normal(RowForEachRank):
    """DeepEP V1's normal mode."""

    covers = "the layout of the routing, and " + RowForEachRank.covers

    def __init__(self, case: Case) -> None:
        super().__init__(case)
        one_node = case.ranks <= RANKS_PER_NODE
        if case.graph and not one_node:
            raise ValueError(f"the normal mode does not take --graph with more than {RANKS_PER_NODE} ranks")
        # Inside a node it adds in the order of the ranks, as epbench does.
        is_exact = one_node and len(set(case.node_of)) == 1 and not case.options["bounded"]
        self.roundings = 0 if is_exact else ROUNDINGS_BY_NODE
        self.experts = case.experts
        self.worst_rows = self.output_rows if case.graph else 0
        self.buffer_keywords: dict[str, Any] = {}

    def make_buffer(self, group: Any) -> Any:
        case = self.case
        if case.options["num_sms"]:
            self.buffer_class.set_num_sms(case.options["num_sms"])
        configs = [self.buffer_class.get_dispatch_config(case.ranks), self.buffer_class.get_combine_config(case.ranks)]
        row_bytes = case.hidden * torch.bfloat16.itemsize
        return self.buffer_class(
            group=group,
            num_nvl_bytes=max(config.get_nvl_buffer_size_hint(row_bytes, case.ranks) for config in configs),
            num_rdma_bytes=max(config.get_rdma_buffer_size_hint(row_bytes, case.ranks) for config in configs),
            num_qps_per_rank=self.buffer_class.num_sms,
            explicitly_destroy=True,
            **self.buffer_keywords,
        )

    def dispatch(self, x: Payload, ids: Tensor, weights: Tensor) -> Any:
        # An earlier handle would save this call, but only for the same routing, which no server has twice.
        by_rank, by_node, by_expert, in_rank, _ = self.buffer.get_dispatch_layout(ids, self.experts)
        return self.buffer.dispatch(
            x=x,
            topk_idx=ids,
            topk_weights=weights,
            num_tokens_per_rank=by_rank,
            num_tokens_per_rdma_rank=by_node,
            num_tokens_per_expert=by_expert,
            is_token_in_rank=in_rank,
            num_worst_tokens=self.worst_rows,
        )


class Elastic(RowForEachRank):
    """DeepEP V2's ElasticBuffer, which V2.5 calls EPBuffer."""

    roundings = ROUNDINGS_BY_NODE

    def __init__(self, case: Case) -> None:
        super().__init__(case)
        self.dispatch_keywords = {"num_experts": case.experts, "do_cpu_sync": not case.graph}
        # Combine takes the number of SMs from the handle.
        if case.options["num_sms"]:
            self.dispatch_keywords["num_sms"] = case.options["num_sms"]

    def make_buffer(self, group: Any) -> Any:
        case = self.case
        return self.buffer_class(
            group=group,
            num_max_tokens_per_rank=self.capacity,
            hidden=case.hidden,
            num_topk=case.topk,
            use_fp8_dispatch=case.dtype != "bf16",
            allow_hybrid_mode=case.options["allow_hybrid_mode"],
            explicitly_destroy=True,
        )

    def dispatch(self, x: Payload, ids: Tensor, weights: Tensor) -> Any:
        return self.buffer.dispatch(x=x, topk_idx=ids, topk_weights=weights, **self.dispatch_keywords)

    def received(self, handle: Any) -> Received:
        payload, ids, weights, routes, _ = handle
        # Rows past this count were never written.
        count = int(routes.psum_num_recv_tokens_per_scaleup_rank[-1])
        received = Received.by_rank(payload, ids[:count], weights[:count])
        origins = routes.recv_src_metadata[received.rows, 0]
        received.sources = origins // self.capacity
        received.tokens = origins % self.capacity
        return received
