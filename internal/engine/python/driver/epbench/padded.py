"""The adapter for the libraries that have the calls of DeepEP's low-latency mode."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from epbench.adapter import Adapter, Case, Hook, Received, expand_runs

# The kernels move rows in fours, so ranks times the token capacity must be a multiple of this.
ROW_MULTIPLE = 4
MOST_EXPERTS_PER_SM = 14


def check_experts(case: Case) -> None:
    """DeepEP's dispatch kernel and its copies trap on a grid of one block, and on too many experts in a block."""
    most = MOST_EXPERTS_PER_SM * torch.cuda.get_device_properties(case.device).multi_processor_count
    nearest = min(max(case.experts, 2), most - most % case.ranks)
    if nearest != case.experts:
        raise ValueError(
            f"the library does not take --experts={case.experts} on this GPU; the nearest that it takes is {nearest}"
        )


class PaddedAdapter(Adapter):
    """For libraries that return [local experts, ranks * capacity, hidden], and weight in combine.

    A subclass makes the library's buffer, and passes its two methods to bind. The handle is all that
    the library's dispatch returned: (rows, counts, its own handle, event, hook).
    """

    covers = "the library's dispatch, which quantises, and its combine, which weights and sums"

    def __init__(self, case: Case) -> None:
        super().__init__(case)
        # The library's num_max_dispatch_tokens_per_rank.
        self.capacity = max(1, case.most_tokens)
        while case.ranks * self.capacity % ROW_MULTIPLE:
            self.capacity += 1
        self.output_rows = case.local_experts * case.ranks * self.capacity
        # Keywords for every call. A subclass may change them.
        self.dispatch_keywords: dict[str, Any] = {
            "num_max_dispatch_tokens_per_rank": self.capacity,
            "num_experts": case.experts,
            "use_fp8": case.dtype != "bf16",
        }
        if case.dtype == "fp8-pow2":
            self.dispatch_keywords["round_scale"] = True
        self.combine_keywords: dict[str, Any] = {}

    def bind(self, dispatch: Callable[..., Any], combine: Callable[..., Any]) -> None:
        self.library_dispatch = dispatch
        self.library_combine = combine

    def unbind(self) -> None:
        """Lets go of the library's buffer, so that it can be freed."""
        del self.library_dispatch, self.library_combine

    def view_outputs(self, y: Tensor) -> Tensor:
        return y.view(self.case.local_experts, -1, self.case.hidden)

    def dispatch(self, x: Tensor, ids: Tensor, weights: Tensor) -> Any:
        return self.library_dispatch(x=x, topk_idx=ids, **self.dispatch_keywords)

    def combine(self, y: Tensor, ids: Tensor, weights: Tensor, handle: Any) -> Tensor:
        combined: Tensor = self.library_combine(
            x=y, topk_idx=ids, topk_weights=weights, handle=handle[2], **self.combine_keywords
        )[0]
        return combined

    def send_dispatch(self, x: Tensor, ids: Tensor, weights: Tensor) -> tuple[Any, Hook]:
        handle = self.library_dispatch(x=x, topk_idx=ids, return_recv_hook=True, **self.dispatch_keywords)
        return handle, handle[4]

    def send_combine(self, y: Tensor, ids: Tensor, weights: Tensor, handle: Any) -> tuple[Tensor, Hook]:
        combined, _, hook = self.library_combine(
            x=y, topk_idx=ids, topk_weights=weights, handle=handle[2], return_recv_hook=True, **self.combine_keywords
        )
        return combined, hook

    def received(self, handle: Any) -> Received:
        payload, counts, (source_tokens, ranges, *_) = handle[:3]
        width = source_tokens.shape[1]
        starts = torch.arange(len(counts), device=counts.device) * width
        # The counts are what the experts go by, so they say which rows there are.
        received = Received.by_expert(payload, starts, counts.clamp(0, width))
        received.tokens = source_tokens.flatten()[received.rows]
        received.sources = sources_of_rows(ranges, width)[received.rows]
        return received


def sources_of_rows(ranges: Tensor, width: int) -> Tensor:
    """Reads [local experts, ranks] of start << 32 | count. A row that no range covers gets a source past the last."""
    experts, ranks = ranges.shape
    runs, offsets = expand_runs((ranges & 0xFFFF_FFFF).clamp(0, width))
    columns = ((ranges >> 32).flatten()[runs] + offsets).clamp(0, width - 1)
    sources = ranges.new_full((experts, width), ranks)
    sources[runs // ranks, columns] = runs % ranks
    return sources.flatten()
