# /// epbench
# summary: NIXL EP's low-latency kernels
# install: nixl, whose wheels have nixl_ep for some versions of torch only
# modules: [nixl_ep]
# transports: {cuda: nixl}
# initiator: gpu
# features: [control, masks, elastic, graph, hooks]
# options: {timeout_ms: 0, bounded: false}
# protocols:
#   ll:
#     adapter: NixlEP
#     padded: true
#     hidden: [2048, 2560, 3072, 3584, 4096, 5120, 6144, 7168, 8192]
#     max_topk: 16
#     even_experts: true
# ///
"""nixl_ep.Buffer, called as vLLM and SGLang call it."""

from __future__ import annotations

import importlib
import importlib.metadata
import importlib.util
from pathlib import Path
from types import ModuleType

import torch

from epbench.adapter import Case
from epbench.padded import PaddedAdapter, check_experts

LIBRARY_TIMEOUT_MS = 30_000
# A buffer is for fewer ranks than this, or for a multiple of it.
RANK_MULTIPLE = 8
# The kernel of the library's barrier has one thread for each rank, and traps on a buffer that is sized for more.
MOST_RANKS_IN_BARRIER = 32


def import_library() -> tuple[ModuleType, str]:
    """Returns the module and its version. The wheel for one version of CUDA can be installed without `nixl`."""
    cuda = (torch.version.cuda or "12").split(".")[0]
    name = f"nixl_ep_cu{cuda}"
    if importlib.util.find_spec("nixl_ep") or not importlib.util.find_spec(name):
        name = "nixl_ep"
    module = importlib.import_module(name)
    # Only a package in the module's own folder counts, since a build from source may hide a wheel.
    folder = [str(Path(module.__file__ or "").parent.parent)]
    for package in (f"nixl-cu{cuda}", "nixl"):
        for distribution in importlib.metadata.distributions(name=package, path=folder):
            return module, distribution.version
    return module, "unknown"


class NixlEP(PaddedAdapter):
    module, version = import_library()

    def __init__(self, case: Case) -> None:
        check_experts(case)
        super().__init__(case)
        self.library = self.module.__name__
        self.ids_dtype = self.module.topk_idx_t
        # Its combine is epbench's as long as the compiler fused each product with its sum, as nvcc does by default.
        self.roundings = 1 if case.options["bounded"] else 0
        # The library must give up on a peer before the job gives up on this rank.
        self.timeout_ms = case.options["timeout_ms"] or min(LIBRARY_TIMEOUT_MS, int(case.timeout_seconds * 500))
        self.rank_capacity = case.ranks + (-case.ranks % RANK_MULTIPLE if case.ranks > RANK_MULTIPLE else 0)
        self.mask_status = torch.zeros(self.rank_capacity, dtype=torch.int32, device=case.device)
        # A barrier through the store would wait for ever for a rank that was killed.
        if case.elastic and self.rank_capacity > MOST_RANKS_IN_BARRIER:
            self.degraded = [f"NIXL EP has no barrier for over {MOST_RANKS_IN_BARRIER} ranks, so none were lined up"]

    def init(self) -> None:
        case = self.case
        # disable_ll_nvlink would overwrite UCX_TLS, which epbench has already narrowed to the same effect.
        self.buffer = self.module.Buffer(rank=case.rank, explicitly_destroy=True, timeout_ms=self.timeout_ms)
        size = self.module.Buffer.get_rdma_size_hint(
            self.capacity, case.hidden, self.rank_capacity, self.rank_capacity * case.local_experts
        )
        self.buffer.update_memory_buffers(
            num_ranks=self.rank_capacity, num_experts_per_rank=case.local_experts, num_rdma_bytes=size
        )
        self.bind(self.buffer.dispatch, self.buffer.combine)

    def destroy(self) -> None:
        self.unbind()
        self.buffer.destroy()
        del self.buffer

    def connect(self, peers: list[int]) -> None:
        if not self.case.use_etcd:
            self.buffer.set_tcp_store_group(self.store)
        if peers:
            self.buffer.connect_ranks(peers)

    def disconnect(self, peers: list[int]) -> None:
        if peers:
            self.buffer.disconnect_ranks(peers)

    def barrier(self, ranks: list[int]) -> None:
        if self.rank_capacity <= MOST_RANKS_IN_BARRIER:
            self.buffer.barrier()
        elif not self.case.elastic:
            super().barrier(ranks)

    def set_mask(self, peer: int, masked: bool) -> None:
        self.buffer.update_mask_buffer(peer, masked)

    def masked(self) -> list[int]:
        self.buffer.query_mask_buffer(self.mask_status)
        return [rank for rank, status in enumerate(self.mask_status[: self.case.ranks].tolist()) if status]
