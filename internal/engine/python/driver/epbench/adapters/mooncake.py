# /// epbench
# summary: Mooncake EP's Buffer for ll, and its ElasticBuffer for ht
# install: mooncake-transfer-engine (or mooncake-transfer-engine-cuda13)
# modules: [mooncake]
# transports: {cuda: mooncake}
# initiator: gpu
# features: [graph]
# options: {num_sms: 0, allow_hybrid_mode: true, allow_fallback: false, bounded: false}
# protocols:
#   ll:
#     adapter: LowLatency
#     padded: true
#     features: [hooks]
#     dtypes: [fp8, bf16]
#     hidden_multiple: 256
#     max_hidden: 8192
#     max_topk: 11
#     even_experts: true
#   ht: {adapter: Elastic, hidden_multiple: 256, max_topk: 32, max_experts: 2048, even_experts: true}
# ///
"""Mooncake EP, whose two buffers have the calls of DeepEP's low-latency mode and of its V2."""

from __future__ import annotations

import importlib
import os
from typing import Any

import torch

from epbench import deepep
from epbench.adapter import Case

# The buffers would load the extension only once they are made.
importlib.import_module("mooncake.ep")

LIBRARY_TIMEOUT_SECONDS = 30


class Mooncake(deepep.GroupAdapter):
    library = "mooncake"
    version = deepep.package_version("mooncake-transfer-engine", "mooncake-transfer-engine-cuda13") or "unknown"

    def __init__(self, case: Case) -> None:
        super().__init__(case)
        if case.nics:
            os.environ["MOONCAKE_EP_DEVICE_FILTER"] = ",".join(nic.split(":")[0] for nic in case.nics)


class LowLatency(Mooncake, deepep.LowLatency):
    def __init__(self, case: Case) -> None:
        super().__init__(case)
        self.buffer_class = importlib.import_module("mooncake.mooncake_ep_buffer").Buffer
        # The kernels clear the entry of a peer that is late, and raise nothing.
        self.active = torch.ones(case.ranks, dtype=torch.int32, device=case.device)
        # The library must give up on a peer before the job gives up on this rank.
        timeout_us = int(1e6 * min(LIBRARY_TIMEOUT_SECONDS, case.timeout_seconds / 2))
        for keywords in (self.dispatch_keywords, self.combine_keywords):
            keywords.update(active_ranks=self.active, timeout_us=timeout_us)
        if case.options["allow_fallback"]:
            # The fallback rounds after every term, and the rule is fixed before it is known whether that runs.
            self.roundings = case.topk

    def make_buffer(self, group: Any) -> Any:
        case = self.case
        size = self.buffer_class.get_ep_buffer_size_hint(self.capacity, case.hidden, case.ranks, case.experts)
        keywords = {} if case.nvlink else {"disable_p2p": True}
        buffer = self.buffer_class(group=group, num_ep_buffer_bytes=size, **keywords)
        if buffer._use_fallback:
            self.accept_fallback()
        self.bind(buffer.dispatch, buffer.combine)
        return buffer

    def accept_fallback(self) -> None:
        deepep.note_fallback(self, "Mooncake has neither IBGDA nor NVLink here, and fell back to torch's collectives")
        if self.case.dtype != "bf16":
            raise ValueError(
                "Mooncake's fallback quantises by another formula, so it is checked only with --dtype=bf16"
            )
        if self.case.graph:
            raise ValueError("Mooncake's fallback waits for the device, so it does not take --graph")
        self.library = "mooncake-fallback"

    def release_buffer(self) -> None:
        # This form of the buffer has no destroy, and is freed with its last reference.
        self.unbind()

    def masked(self) -> list[int]:
        return (self.active == 0).nonzero().flatten().tolist()


class Elastic(Mooncake, deepep.Elastic):
    def __init__(self, case: Case) -> None:
        # It asserts that no tensor's address is null, and an empty tensor's is.
        if min(case.tokens_by_rank) == 0:
            raise ValueError("Mooncake does not take a rank with no tokens under --protocol=ht")
        super().__init__(case)
        self.buffer_class = importlib.import_module("mooncake.mooncake_elastic_buffer").ElasticBuffer

    def connect(self, peers: list[int]) -> None:
        super().connect(peers)
        # It chooses between its own IBGDA and NCCL by the topology.
        self.version = f"{Mooncake.version} (ElasticBuffer over {getattr(self.buffer, 'transport', 'ibgda')})"
