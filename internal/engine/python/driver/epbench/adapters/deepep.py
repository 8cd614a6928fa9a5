# /// epbench
# summary: DeepEP's low-latency kernels for ll, and its normal, V2 or V2.5 ones for ht
# install: deep_ep, built from github.com/deepseek-ai/DeepEP
# modules: [deep_ep]
# transports: {cuda: deepep}
# initiator: gpu
# features: [graph]
# options: {api: newest, num_sms: 0, allow_mnnvl: false, allow_hybrid_mode: true, bounded: false}
# protocols:
#   ll:
#     adapter: LowLatency
#     padded: true
#     features: [masks, hooks]
#     hidden: [2048, 2560, 3072, 4096, 5120, 6144, 7168, 8192]
#     max_topk: 11
#     ranks_multiple: 8
#     even_experts: true
#   ht: {adapter: high_throughput, hidden_multiple: 256, max_topk: 32, max_experts: 2048, even_experts: true}
# ///
"""DeepEP. V1 has Buffer; V2 adds ElasticBuffer; V2.5 has only EPBuffer."""

from __future__ import annotations

import importlib
import os
import sys

import torch

from epbench import deepep
from epbench.adapter import Adapter, Case
from epbench.padded import check_experts

deep_ep = importlib.import_module("deep_ep")
if "uccl.ep" in sys.modules:
    raise ImportError("this deep_ep is UCCL-EP's, which --engine=uccl-ep times", name="deep_ep")

VERSION = deepep.package_version("deep_ep") or getattr(deep_ep, "__version__", "unknown")
# The values of the option api, newest first, and their classes.
BUFFERS = {"v2.5": "EPBuffer", "v2": "ElasticBuffer", "v1": "Buffer"}
INSTALLED = [api for api, name in BUFFERS.items() if hasattr(deep_ep, name)]
# The numbers of ranks that the normal mode has a configuration for.
NORMAL_RANKS = [2, 4, 8, 16, 24, 32, 48, 64, 96, 128, 144, 160]


def choose_api(case: Case) -> str:
    usable = [api for api in INSTALLED if case.protocol == "ht" or api == "v1"]
    if not usable:
        raise ValueError(f"DeepEP {VERSION} does not take --protocol={case.protocol}; only V1 and V2 have that mode")
    wanted: str = case.options["api"]
    if wanted == "newest":
        return usable[0]
    if wanted not in usable:
        raise ValueError(f"DeepEP {VERSION} does not take api={wanted}; for {case.protocol} it has {', '.join(usable)}")
    return wanted


class DeepEP(deepep.GroupAdapter):
    library = "deepep"
    version = VERSION
    ids_dtype = getattr(deep_ep, "topk_idx_t", torch.int64)

    def __init__(self, case: Case) -> None:
        super().__init__(case)
        api = choose_api(case)
        self.buffer_class = getattr(deep_ep, BUFFERS[api])
        self.version = f"{VERSION} ({BUFFERS[api]})"
        self.over_nccl = api != "v1"
        if case.nics and self.over_nccl:
            os.environ["NCCL_IB_HCA"] = "=" + ",".join(case.node_nics)
        elif case.nics:
            os.environ["NVSHMEM_ENABLE_NIC_PE_MAPPING"] = "1"
            os.environ["NVSHMEM_HCA_LIST"] = ",".join(nic if ":" in nic else nic + ":1" for nic in case.nics)


class LowLatency(DeepEP, deepep.LowLatency):
    def __init__(self, case: Case) -> None:
        check_experts(case)
        super().__init__(case)
        self.buffer_keywords["allow_nvlink_for_low_latency_mode"] = case.nvlink
        self.buffer_keywords["allow_mnnvl"] = case.options["allow_mnnvl"]
        if case.masks:
            self.buffer_keywords["enable_shrink"] = True
        # Its default depth of 1024 is too little from 512 tokens on.
        least_depth = 2 * (self.capacity + 1)
        os.environ.setdefault("NVSHMEM_QP_DEPTH", str(max(1024, 1 << (least_depth - 1).bit_length())))

    def set_mask(self, peer: int, masked: bool) -> None:
        self.buffer.low_latency_update_mask_buffer(peer, masked)

    def masked(self) -> list[int]:
        # Without enable_shrink it has no mask, and a timeout ends the process.
        if not self.case.masks or self.buffer is None:
            return []
        status = torch.zeros(self.case.ranks, dtype=torch.int32, device=self.case.device)
        self.buffer.low_latency_query_mask_buffer(status)
        return status.nonzero().flatten().tolist()


class Normal(DeepEP, deepep.Normal):
    def __init__(self, case: Case) -> None:
        if case.ranks not in NORMAL_RANKS:
            nearest = min(reversed(NORMAL_RANKS), key=lambda ranks: abs(ranks - case.ranks))
            raise ValueError(f"DeepEP V1 does not take {case.ranks} ranks; the nearest that it takes is {nearest}")
        if not case.options["allow_mnnvl"]:
            deepep.check_nodes(
                case, "DeepEP V1", ", or pass --engine-option allow_mnnvl=true if NVLink joins the nodes"
            )
        super().__init__(case)
        self.buffer_keywords["allow_mnnvl"] = case.options["allow_mnnvl"]


class Elastic(DeepEP, deepep.Elastic):
    pass


def high_throughput(case: Case) -> Adapter:
    return Normal(case) if choose_api(case) == "v1" else Elastic(case)
