# /// epbench
# summary: all_to_all_single in plain PyTorch
# install: torch
# transports: {cpu: gloo, cuda: nccl}
# initiator: host
# features: [control, graph]
# protocols:
#   ll: {adapter: RowForEachPick, dtypes: &all [fp8, fp8-pow2, bf16, mxfp8, nvfp4]}
#   ht: {adapter: RowForEachRank, dtypes: *all}
# ///
"""Dispatch and combine by all_to_all_single, which every expert-parallel library is measured against."""

from __future__ import annotations

from dataclasses import dataclass

import torch
import torch.distributed as dist
from torch import Tensor

from epbench.adapter import Adapter, Case, Payload, Received, Weighting, expand_runs
from epbench.quantise import as_bytes, from_bytes, parts_of, quantise


@dataclass
class Route:
    """How one dispatch sends copies of its tokens. Combine goes back the same way."""

    # The rows for each rank, and from each rank.
    sent: list[int]
    received: list[int]
    # The copy that goes in each row that is sent.
    copies: Tensor
    # The row of each copy. One that goes nowhere has the row after the last.
    rows: Tensor
    # The copies that came from each source for each of this rank's bins.
    counts: Tensor


Handle = tuple[Tensor, Route]


class AllToAll(Adapter):
    """Sorts copies of tokens into bins, each of which belongs to a rank, and exchanges them."""

    library = "torch"
    version = torch.__version__

    def __init__(self, case: Case, bins_by_rank: list[int], most_copies: int) -> None:
        """A token has at most `most_copies` copies for one rank."""
        super().__init__(case)
        self.row_bytes = case.channel_bytes + case.scale_bytes
        if case.prequantised or case.dtype == "bf16":
            self.covers = self.covers.replace("quantising, ", "")
        self.bins_by_rank = bins_by_rank
        self.bins = sum(bins_by_rank)
        self.own_bins = bins_by_rank[case.rank]
        # An extra bin, of an extra rank, takes the copies that go nowhere.
        self.owners = torch.repeat_interleave(torch.tensor([*bins_by_rank, 1])).to(case.device)
        self.capacity = case.most_tokens * most_copies
        if case.graph:
            self.output_rows = case.ranks * self.capacity
            self.covers += "; a graph fixes the sizes, so each rank is sent the most rows that it could be due"
        else:
            self.output_rows = case.most_picks

    def route(self, bins: Tensor) -> Route:
        ranks = self.case.ranks
        order = bins.argsort(stable=True)
        # Unlike bincount, this does not wait for the device.
        counts = bins.new_zeros(self.bins + 1).index_add_(0, bins, torch.ones_like(bins))
        arriving = counts.new_empty(ranks * self.own_bins)
        dist.all_to_all_single(arriving, counts[:-1], [self.own_bins] * ranks, self.bins_by_rank)
        arriving = arriving.view(ranks, self.own_bins)
        by_rank = counts.new_zeros(ranks + 1).index_add_(0, self.owners, counts)
        places = order.argsort()
        if not self.case.graph:
            sent, received = torch.stack([by_rank[:-1], arriving.sum(1)]).tolist()
            return Route(sent, received, order[: sum(sent)], places.clamp_max(sum(sent)), arriving)

        total = ranks * self.capacity
        owners = self.owners[bins]
        rows = (owners * self.capacity + places - (by_rank.cumsum(0) - by_rank)[owners]).clamp_max(total)
        copies = bins.new_zeros(total + 1).scatter_(0, rows, torch.arange(len(bins), device=bins.device))
        return Route([self.capacity] * ranks, [self.capacity] * ranks, copies[:-1], rows, arriving)

    def send(self, parts: tuple[Tensor, ...], tokens: Tensor, route: Route) -> Handle:
        """Sends these tokens' rows, each made of all the parts side by side."""
        packed = torch.cat([as_bytes(part) for part in parts], 1) if len(parts) > 1 else as_bytes(parts[0])
        # A rank with no tokens still sends padding under a graph.
        rows = packed.index_select(0, tokens) if len(packed) else packed.new_zeros(len(tokens), packed.shape[1])
        arrived = packed.new_empty(sum(route.received), packed.shape[1])
        dist.all_to_all_single(arrived, rows, route.received, route.sent)
        return arrived, route

    def send_back(self, y: Tensor, route: Route) -> Tensor:
        """Returns the outputs for the rows that were sent, and after them a row of zeros."""
        back = y.new_empty(sum(route.sent) + 1, self.case.hidden)
        back[-1].zero_()
        dist.all_to_all_single(as_bytes(back[:-1]), as_bytes(y[: sum(route.received)]), route.sent, route.received)
        return back

    def locate(self, route: Route) -> tuple[Tensor, Tensor]:
        """Returns the index and the source of each row that is not padding."""
        sources, offsets = expand_runs(route.counts.sum(1))
        sizes = torch.tensor(route.received, device=sources.device)
        return (sizes.cumsum(0) - sizes)[sources] + offsets, sources

    def unpack(self, rows: Tensor) -> Payload:
        channels, scales, _ = rows.tensor_split([self.case.channel_bytes, self.row_bytes], 1)
        return (channels, scales) if self.case.scale_bytes else channels


class RowForEachPick(AllToAll):
    covers = "sorting picks, exchanging counts, quantising, both exchanges of rows, and the weighted sum"

    def __init__(self, case: Case) -> None:
        super().__init__(case, case.experts_by_rank, min(case.topk, max(case.experts_by_rank)))
        self.roundings = 0 if addcmul_fuses(case.device) else 1

    def dispatch(self, x: Payload, ids: Tensor, weights: Tensor) -> Handle:
        route = self.route(ids.flatten() % (self.bins + 1))
        return self.send(parts_of(quantise(x, self.case.dtype)), route.copies // self.case.topk, route)

    def combine(self, y: Tensor, ids: Tensor, weights: Tensor, handle: Handle) -> Tensor:
        route = handle[1]
        back = self.send_back(y, route)
        rows = route.rows.view(ids.shape)
        total = weights.new_zeros(len(ids), self.case.hidden)
        for k in range(self.case.topk):
            total.addcmul_(back.index_select(0, rows[:, k]).float(), weights[:, k, None])
        return total.bfloat16()

    def received(self, handle: Handle) -> Received:
        arrived, route = handle
        rows, sources = self.locate(route)
        bins, _ = expand_runs(route.counts)
        return Received(self.unpack(arrived), rows, bins - sources * self.own_bins, sources)


class RowForEachRank(AllToAll):
    covers = (
        "sorting tokens, exchanging counts, quantising, both exchanges of rows, and the sum over ranks; "
        "not the weighted sum over a rank's experts"
    )
    weighting = Weighting.CALLER_BY_RANK

    def __init__(self, case: Case) -> None:
        super().__init__(case, [1] * case.ranks, 1)
        # The last entry is for the id -1.
        self.expert_owners = torch.repeat_interleave(torch.tensor([*case.experts_by_rank, 1])).to(case.device)
        self.slots = min(case.topk, case.ranks)

    def dispatch(self, x: Payload, ids: Tensor, weights: Tensor) -> Handle:
        # Each token gets the list of its distinct ranks, in order, and then as much padding as it takes.
        nowhere = self.case.ranks
        owners = self.expert_owners[ids].sort(1).values
        owners[:, 1:].masked_fill_(owners[:, 1:] == owners[:, :-1], nowhere)
        route = self.route(owners.sort(1).values[:, : self.slots].flatten())
        parts = (*parts_of(quantise(x, self.case.dtype)), ids.int(), weights)
        return self.send(parts, route.copies // self.slots, route)

    def combine(self, y: Tensor, ids: Tensor, weights: Tensor, handle: Handle) -> Tensor:
        route = handle[1]
        back = self.send_back(y, route)
        rows = route.rows.view(len(ids), self.slots)
        total = weights.new_zeros(len(ids), self.case.hidden)
        for slot in range(self.slots):
            total.add_(back.index_select(0, rows[:, slot]))
        return total.bfloat16()

    def received(self, handle: Handle) -> Received:
        case = self.case
        arrived, route = handle
        rows, sources = self.locate(route)
        ids, weights = arrived[rows, self.row_bytes :].chunk(2, 1)
        local = from_bytes(ids, torch.int32) - sum(case.experts_by_rank[: case.rank])
        local = local.where(local < case.local_experts, -1)
        received = Received.by_rank(self.unpack(arrived), local, from_bytes(weights, torch.float32))
        received.sources = sources[received.rows]
        received.rows = rows[received.rows]
        return received


def addcmul_fuses(device: torch.device) -> bool:
    """Says whether addcmul_ rounds once, as epbench's arithmetic does. That depends on the build and the processor."""
    # The sum below is the rounding error of the product, so it is zero unless the two are fused.
    # The shapes reach both the vector loops and their scalar remainders.
    for rows, columns in ((67, 1), (1, 259), (67, 259)):
        y = torch.full((rows, columns), 1 + 2**-7, device=device)
        weights = torch.full((rows, 2), 1 + 2**-23, device=device)[:, 0, None]
        if not (-(y * weights)).addcmul_(y, weights).all():
            return False
    return True
