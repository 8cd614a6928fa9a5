"""Plays DeepEP or UCCL-EP over gloo, on top of fake_cuda. FAKE_DEEP_EP is v1, v2 (the default), v2.5 or uccl.

The names of parameters, the layouts and the assertions are those of DeepEP dd758ca (V1 and V2) and 0506c8f
(V2.5), and of UCCL da914a20. Parameters that epbench has no use for are left out, so passing one fails.
FAKE_DEEP_EP_FAULT is host-buffer, for UCCL's fallback; other-torch; or flip, which damages a received row.
"""

import os
import sys
from collections.abc import Callable
from types import ModuleType, SimpleNamespace
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor

from epbench.adapter import Payload
from epbench.quantise import as_bytes, parts_of, quantise
from fake_cuda import launch, synchronize

EPBENCH_STAND_IN = True

RELEASE = os.environ.get("FAKE_DEEP_EP", "v2")
FAULT = os.environ.get("FAKE_DEEP_EP_FAULT")
if FAULT == "other-torch":
    raise ImportError("deep_ep_cpp.so: undefined symbol: _ZN3c104cuda9SetDeviceEi", name="deep_ep_cpp")

__version__ = {"v1": "1.2.1", "v2": "2.1.0", "v2.5": "2.5.0", "uccl": "0.1.0"}[RELEASE]
# DeepEP can be built for either type. UCCL has no such name, and takes int64.
IDS = torch.int32 if RELEASE == "v2.5" else torch.int64


def bytes_of(part: Tensor) -> Tensor:
    return part.view(torch.uint8) if part.element_size() == 1 else part


def like(payload: Payload, *rows: int) -> Any:
    parts = tuple(part.new_empty(*rows, part.shape[1]) for part in parts_of(payload))
    return parts if isinstance(payload, tuple) else parts[0]


class Mesh:
    """Moves tensors between the ranks that are not masked."""

    def __init__(self, group: Any, explicitly_destroy: bool) -> None:
        assert explicitly_destroy
        self.rank: int = group.rank()
        self.ranks: int = group.size()
        self.masks: set[int] = set()

    def destroy(self) -> None:
        del self.masks

    def gather(self, *tensors: Tensor) -> dict[int, list[Tensor]]:
        peers = [peer for peer in range(self.ranks) if peer not in self.masks]
        mine = [bytes_of(tensor).clone() for tensor in tensors]
        everyones = {}
        for source in peers:
            box = [mine]
            if source == self.rank:
                for peer in set(peers) - {source}:
                    dist.send_object_list(box, peer)
            else:
                dist.recv_object_list(box, source)
            everyones[source] = box[0]
        return everyones

    def dispatch_by_rank(self, x: Payload, ids: Tensor, weights: Tensor, experts: int, room: int, waits: bool) -> Any:
        """Returns rows, local ids, weights, and each row's source and token, which are -1 past the last row."""
        assert ids.dtype == IDS and weights.dtype == torch.float32 and experts % self.ranks == 0
        assert parts_of(x)[0].dtype == (torch.float8_e4m3fn if isinstance(x, tuple) else torch.bfloat16)
        local = experts // self.ranks
        rows = like(x, room)
        rest = (ids.new_empty(room, ids.shape[1]), weights.new_empty(room, ids.shape[1]), ids.new_empty(room, 2))
        count = ids.new_empty(1)

        def work() -> None:
            for tensor in rest:
                tensor.fill_(-1)
            end = 0
            for source, (theirs, *others) in self.gather(ids, weights, *parts_of(x)).items():
                is_mine = theirs // local == self.rank
                tokens = is_mine.any(1).nonzero().flatten()
                start = end
                end += len(tokens)
                rest[0][start:end] = (theirs % local).where(is_mine, -1)[tokens]
                rest[2][start:end] = torch.stack([torch.full_like(tokens, source), tokens], 1)
                for to, part in zip((rest[1], *parts_of(rows)), others, strict=True):
                    bytes_of(to)[start:end] = part[tokens]
            count.fill_(end)
            if FAULT == "flip":
                as_bytes(parts_of(rows)[0])[0, 0] ^= 1

        launch(work)
        if not waits:
            return rows, *rest, count
        synchronize()
        end = int(count)
        cut = tuple(part[:end] for part in parts_of(rows))
        return cut if isinstance(rows, tuple) else cut[0], *(tensor[:end] for tensor in rest), count

    def combine_by_rank(self, y: Tensor, origins: Tensor, tokens: int, rounds: bool) -> tuple[Tensor, None, None]:
        assert y.dtype == torch.bfloat16 and y.is_contiguous() and len(y) == len(origins)
        out = y.new_empty(tokens, y.shape[1])

        def work() -> None:
            total = torch.zeros(out.shape)
            for source, (theirs, named) in self.gather(y, origins).items():
                is_mine = named[:, 0] == self.rank
                total[named[is_mine, 1].long()] += theirs[is_mine].float()
                # The first two ranks play a node, whose sum is rounded before it travels on.
                if rounds and source == 1:
                    total = total.bfloat16().float()
            out.copy_(total)

        launch(work)
        return out, None, None


class Config:
    def get_nvl_buffer_size_hint(self, hidden_bytes: int, num_ranks: int, /) -> int:
        return hidden_bytes * num_ranks

    def get_rdma_buffer_size_hint(self, hidden_bytes: int, num_ranks: int, /) -> int:
        return 0 if num_ranks <= 8 else hidden_bytes * num_ranks


class V1(Mesh):
    num_sms = 20

    def __init__(
        self,
        group: Any,
        num_nvl_bytes: int = 0,
        num_rdma_bytes: int = 0,
        low_latency_mode: bool = False,
        num_qps_per_rank: int = 24,
        allow_nvlink_for_low_latency_mode: bool = True,
        allow_mnnvl: bool = False,
        explicitly_destroy: bool = False,
    ) -> None:
        super().__init__(group, explicitly_destroy)
        self.num_nvl_bytes = num_nvl_bytes
        self.num_rdma_bytes = num_rdma_bytes
        self.low_latency_mode = low_latency_mode
        self.queue_pairs = num_qps_per_rank

    @staticmethod
    def set_num_sms(new_num_sms: int) -> None:
        assert new_num_sms % 2 == 0, "The SM count must be even"
        V1.num_sms = new_num_sms

    @staticmethod
    def get_dispatch_config(num_ranks: int) -> Config:
        assert num_ranks in (2, 4, 8)
        return Config()

    get_combine_config = get_dispatch_config

    @staticmethod
    def get_low_latency_rdma_size_hint(
        num_max_dispatch_tokens_per_rank: int, hidden: int, num_ranks: int, num_experts: int
    ) -> int:
        assert hidden % 128 == 0 and num_experts % num_ranks == 0
        return 4 * num_max_dispatch_tokens_per_rank * hidden * num_experts

    def get_dispatch_layout(self, topk_idx: Tensor, num_experts: int) -> tuple[Any, ...]:
        # Only dispatch reads the layout, so names will do.
        return "by rank", None, num_experts, "in rank", None

    def dispatch(
        self,
        *,
        x: Payload,
        num_tokens_per_rank: Any,
        num_tokens_per_rdma_rank: Any,
        is_token_in_rank: Any,
        num_tokens_per_expert: Any,
        topk_idx: Tensor,
        topk_weights: Tensor,
        num_worst_tokens: int = 0,
    ) -> tuple[Any, ...]:
        assert (num_tokens_per_rank, num_tokens_per_rdma_rank, is_token_in_rank) == ("by rank", None, "in rank")
        assert self.num_nvl_bytes >= 2 * parts_of(x)[0].shape[1] * self.ranks and self.queue_pairs >= self.num_sms
        room = num_worst_tokens or self.ranks * 1024
        rows, ids, weights, origins, _ = self.dispatch_by_rank(
            x, topk_idx, topk_weights, num_tokens_per_expert, room, waits=not num_worst_tokens
        )
        return rows, ids, weights, [], (origins, len(topk_idx)), None

    def combine(self, x: Tensor, handle: tuple[Tensor, int]) -> tuple[Tensor, None, None]:
        return self.combine_by_rank(x, *handle, rounds=False)

    def low_latency_dispatch(
        self,
        x: Tensor,
        topk_idx: Tensor,
        num_max_dispatch_tokens_per_rank: int,
        num_experts: int,
        *,
        use_fp8: bool = True,
        round_scale: bool = False,
        return_recv_hook: bool = False,
    ) -> tuple[Any, ...]:
        capacity = num_max_dispatch_tokens_per_rank
        hidden = x.shape[1]
        local = num_experts // self.ranks
        width = self.ranks * capacity
        assert self.low_latency_mode and self.queue_pairs >= local and width % 4 == 0 and len(x) <= capacity
        assert self.num_rdma_bytes >= self.get_low_latency_rdma_size_hint(capacity, hidden, self.ranks, num_experts)
        assert x.dtype == torch.bfloat16 and topk_idx.dtype == IDS
        assert RELEASE == "uccl" or int(os.environ.get("NVSHMEM_QP_DEPTH", "1024")) >= 2 * (capacity + 1)
        dtype = "bf16" if not use_fp8 else "fp8-pow2" if round_scale else "fp8"
        rows: Payload = x.new_empty(local, width, hidden, dtype=torch.float8_e4m3fn if use_fp8 else x.dtype)
        if use_fp8:
            rows = (parts_of(rows)[0], x.new_empty(local, hidden // 128, width, dtype=torch.float32).transpose(1, 2))
        counts = x.new_empty(local, dtype=torch.int32)
        sources = x.new_empty(local, width, dtype=torch.int32)
        ranges = x.new_empty(local, self.ranks, dtype=torch.int64)

        def work() -> None:
            counts.zero_()
            ranges.zero_()
            # The kernels take sources as they come, so not in the order of their ranks.
            for source, (ids, *parts) in reversed(self.gather(topk_idx, *parts_of(quantise(x, dtype))).items()):
                for expert in range(local):
                    tokens = (ids == self.rank * local + expert).any(1).nonzero().flatten()
                    start = int(counts[expert])
                    for to, part in zip(parts_of(rows), parts, strict=True):
                        bytes_of(to)[expert, start : start + len(tokens)] = part[tokens]
                    sources[expert, start : start + len(tokens)] = tokens
                    ranges[expert, source] = start << 32 | len(tokens)
                    counts[expert] += len(tokens)

        return rows, counts, (sources, ranges, capacity, hidden, num_experts), None, defer(work, return_recv_hook)

    def low_latency_combine(
        self, x: Tensor, topk_idx: Tensor, topk_weights: Tensor, handle: Any, *, return_recv_hook: bool = False
    ) -> tuple[Any, ...]:
        sources, ranges, _, hidden, _ = handle
        assert x.dtype == torch.bfloat16 and x.is_contiguous() and x.shape == (*sources.shape, hidden)
        out = x.new_empty(len(topk_idx), hidden)

        def work() -> None:
            terms = torch.zeros(*topk_idx.shape, hidden, dtype=torch.float64)
            for owner, (y, tokens, spans) in self.gather(x, sources, ranges).items():
                for expert, span in enumerate(spans[:, self.rank].tolist()):
                    mine = slice(span >> 32, (span >> 32) + (span & 0xFFFF_FFFF))
                    named = tokens[expert, mine].long()
                    slots = (topk_idx[named] == owner * len(y) + expert).int().argmax(1)
                    terms[named, slots] = y[expert, mine].double()
            total = torch.zeros(out.shape)
            for k in range(topk_idx.shape[1]):
                # In float64 the product is exact, so this is a fused multiply-add.
                total = (total + terms[:, k] * topk_weights[:, k, None]).float()
            out.copy_(total)

        return out, None, defer(work, return_recv_hook)


def defer(work: Callable[[], None], to_hook: bool) -> Callable[[], None] | None:
    if to_hook:
        return lambda: launch(work)
    launch(work)
    return None


class DeepEPV1(V1):
    def __init__(self, *, enable_shrink: bool = False, **keywords: Any) -> None:
        super().__init__(**keywords)
        self.enable_shrink = enable_shrink

    def low_latency_update_mask_buffer(self, rank_to_mask: int, mask: bool = False) -> None:
        assert self.enable_shrink
        self.masks = self.masks | {rank_to_mask} if mask else self.masks - {rank_to_mask}

    def low_latency_query_mask_buffer(self, mask_status: Tensor) -> None:
        assert self.enable_shrink and mask_status.dtype == torch.int32
        mask_status.copy_(torch.tensor([rank in self.masks for rank in range(self.ranks)]))


class UCCL(V1):
    def __init__(self, **keywords: Any) -> None:
        super().__init__(**keywords)
        assert int(os.environ["LOCAL_RANK"]) < int(os.environ["LOCAL_WORLD_SIZE"]) == self.ranks
        self.scratch = SimpleNamespace(is_cuda=FAULT != "host-buffer")


class V2(Mesh):
    def __init__(
        self,
        group: Any,
        *,
        num_max_tokens_per_rank: int,
        hidden: int,
        num_topk: int,
        use_fp8_dispatch: bool = False,
        allow_hybrid_mode: bool = True,
        explicitly_destroy: bool = False,
    ) -> None:
        super().__init__(group, explicitly_destroy)
        assert num_max_tokens_per_rank > 0 and hidden % 256 == 0 and num_topk <= 32
        self.capacity = num_max_tokens_per_rank
        self.use_fp8 = use_fp8_dispatch
        # NCCL knows a NIC by its place in the list, so the ranks of a node must agree. All tests have one node.
        nic_lists = [None] * self.ranks
        dist.all_gather_object(nic_lists, os.environ.get("NCCL_IB_HCA"))
        assert len(set(nic_lists)) == 1, nic_lists

    def dispatch(
        self,
        x: Payload,
        topk_idx: Tensor,
        topk_weights: Tensor,
        *,
        num_experts: int,
        num_sms: int = 0,
        do_cpu_sync: bool = True,
    ) -> tuple[Any, ...]:
        assert len(topk_idx) <= self.capacity and isinstance(x, tuple) == self.use_fp8
        rows, ids, weights, origins, count = self.dispatch_by_rank(
            x, topk_idx, topk_weights, num_experts, self.ranks * self.capacity, waits=do_cpu_sync
        )
        metadata = ids.new_empty(len(ids), 2 + ids.shape[1])

        def finish() -> None:
            metadata[:, 0] = origins[:, 0] * self.capacity + origins[:, 1]
            # Unlike V1, it does not promise -1 past the last row.
            ids[int(count) :] = 0

        launch(finish)
        handle = SimpleNamespace(
            psum_num_recv_tokens_per_scaleup_rank=count, recv_src_metadata=metadata, route=(origins, len(topk_idx))
        )
        return rows, ids, weights, handle, None

    def combine(self, x: Tensor, handle: Any) -> tuple[Tensor, None, None]:
        origins, tokens = handle.route
        return self.combine_by_rank(x, origins, tokens, rounds=True)


EXPORTS: dict[str, dict[str, object]] = {
    "v1": {"Buffer": DeepEPV1},
    "v2": {"Buffer": DeepEPV1, "ElasticBuffer": V2, "topk_idx_t": IDS},
    "v2.5": {"EPBuffer": V2, "topk_idx_t": IDS},
    "uccl": {"Buffer": UCCL},
}
globals().update(EXPORTS[RELEASE])
if RELEASE == "uccl":
    sys.modules["uccl.ep"] = ModuleType("uccl.ep")
    sys.modules["uccl"] = ModuleType("uccl")
    vars(sys.modules["uccl"])["__version__"] = "0.1.1"
