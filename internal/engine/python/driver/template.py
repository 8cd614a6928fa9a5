# /// epbench
# summary: an example in plain PyTorch
# install: torch  # the package to name if an import fails
# modules: []  # the library's top-level modules
# transports: {cpu: gloo, cuda: nccl}
# features: [control]
# options: {}  # the keys of --engine-option, with their defaults; they arrive in case.options
# protocols:
#   ll: {adapter: Example, dtypes: [fp8, fp8-pow2, bf16], even_experts: true}
# ///
"""An adapter to start from. Save it, run `epbench --engine=file:PATH`, then put in your library's calls.

By default, connect() makes torch's process group. Make the library's buffers there or in init(), and
free them in destroy(). docs/engines.md describes the header above, and the other layouts of rows.
"""

from __future__ import annotations

from dataclasses import dataclass

import torch
import torch.distributed as dist
from torch import Tensor

from epbench.adapter import Adapter, Case, Received
from epbench.quantise import as_bytes, parts_of, quantise


@dataclass
class Handle:
    """What one dispatch leaves for received() and combine()."""

    # The index in ids.flatten() of each row that was sent.
    picks: Tensor
    # The number of rows that went to each rank, and that came from each.
    sent: list[int]
    arrived: list[int]
    # The rows that came, then their scales if they have any, and each one's expert on this rank.
    parts: list[Tensor]
    experts: Tensor


def exchange(rows: Tensor, sent: list[int], arriving: list[int]) -> Tensor:
    arrived = rows.new_empty(sum(arriving), *rows.shape[1:])
    dist.all_to_all_single(arrived, rows, arriving, sent)
    return arrived


class Example(Adapter):
    # These three go into the record.
    library = "example"
    version = "1"
    covers = "sorting, quantising, both exchanges and the weighted sum"
    # Combine adds in an order of its own, and rounds to BF16 once. With 0 it would have to match bit for bit.
    roundings = 1

    def __init__(self, case: Case) -> None:
        super().__init__(case)
        # Combine's input has a row for each pick that can come.
        self.output_rows = case.most_picks

    def dispatch(self, x: Tensor, ids: Tensor, weights: Tensor) -> Handle:
        """Is timed. x is BF16 [tokens, hidden], and ids are [tokens, topk], with -1 for no expert."""
        case = self.case
        experts, picks = ids.flatten().sort()
        picks = picks[experts >= 0]
        experts = experts[experts >= 0]
        counts = torch.bincount(experts // case.local_experts, minlength=case.ranks)
        sent = counts.tolist()
        arrived = exchange(counts, [1] * case.ranks, [1] * case.ranks).tolist()
        payload = parts_of(quantise(x, case.dtype))
        parts = [exchange(as_bytes(part)[picks // case.topk], sent, arrived) for part in payload]
        return Handle(picks, sent, arrived, parts, exchange(experts % case.local_experts, sent, arrived))

    def received(self, handle: Handle) -> Received:
        """Is not timed. It says which row holds each pick, and for which of this rank's experts."""
        parts = handle.parts
        rows = torch.arange(len(handle.experts), device=self.case.device)
        return Received((parts[0], parts[1]) if len(parts) == 2 else parts[0], rows, handle.experts)

    def combine(self, y: Tensor, ids: Tensor, weights: Tensor, handle: Handle) -> Tensor:
        """Is timed. y has the experts' BF16 outputs, in the rows that received() named."""
        back = exchange(as_bytes(y[: sum(handle.arrived)]), handle.arrived, handle.sent)
        terms = back.view(torch.bfloat16).float() * weights.flatten()[handle.picks, None]
        total = weights.new_zeros(len(ids), self.case.hidden)
        return total.index_add_(0, handle.picks // self.case.topk, terms).bfloat16()
