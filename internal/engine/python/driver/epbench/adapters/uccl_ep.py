# /// epbench
# summary: UCCL-EP, which has DeepEP V1's calls and posts from proxy threads
# install: uccl and its ep/deep_ep_wrapper, from github.com/uccl-project/uccl
# modules: [uccl, deep_ep]
# transports: {cuda: uccl}
# initiator: proxy
# features: [graph]
# options: {num_sms: 0, allow_fallback: false, bounded: false}
# protocols:
#   ll:
#     adapter: LowLatency
#     padded: true
#     features: [hooks]
#     hidden: [2048, 2560, 4096, 5120, 6144, 7168, 8192]
#     max_topk: 16
#     even_experts: true
#   ht:
#     adapter: Normal
#     ranks: [2, 4, 8, 16, 24, 32, 64, 128, 144, 160]
#     hidden_multiple: 256
#     max_topk: 32
#     even_experts: true
# ///
"""UCCL-EP, which installs itself under the name deep_ep."""

from __future__ import annotations

import importlib
import os
import sys

from epbench import deepep
from epbench.adapter import Case
from epbench.padded import check_experts

deep_ep = importlib.import_module("deep_ep")
if "uccl.ep" not in sys.modules:
    raise ImportError("this deep_ep is DeepEP's own, which --engine=deepep times", name="deep_ep")


class UCCL(deepep.GroupAdapter):
    library = "uccl-ep"
    version = deepep.package_version("uccl") or getattr(sys.modules["uccl"], "__version__", "unknown")
    buffer_class = deep_ep.Buffer

    def __init__(self, case: Case) -> None:
        # Its buffer accepts allow_nvlink_for_low_latency_mode, and never reads it.
        if not case.nvlink:
            raise ValueError("UCCL-EP does not take --nvlink-backend=none")
        super().__init__(case)
        if case.nics:
            os.environ["UCCL_IB_HCA"] = "=" + ",".join(case.nics)

    def connect(self, peers: list[int]) -> None:
        super().connect(peers)
        if self.buffer.num_rdma_bytes and not self.buffer.scratch.is_cuda:
            deepep.note_fallback(self, "UCCL-EP could not register GPU memory, and put its RDMA buffer on the host")


class LowLatency(UCCL, deepep.LowLatency):
    def __init__(self, case: Case) -> None:
        check_experts(case)
        super().__init__(case)


class Normal(UCCL, deepep.Normal):
    def __init__(self, case: Case) -> None:
        deepep.check_nodes(case, "UCCL-EP")
        super().__init__(case)
