"""Stands in for the extension under NIXL EP's own buffer.py. It refuses what the real one does, and uses files.

FAKE_NIXL_EP_FAULT plants a fault on rank 1:
    flip:N   one bit of the Nth combine's result is wrong
    stall:N  the Nth dispatch comes after its peers' timeout
    leak     each buffer leaves a file descriptor open
    bf16     combine rounds to BF16 after each term, and on every rank
"""

import base64
import itertools
import json
import os
import pickle
import shutil
import sys
import tempfile
import time
import urllib.request
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from fake_cuda import launch

EPBENCH_STAND_IN = True

HIDDEN_SIZES = (2048, 2560, 3072, 3584, 4096, 5120, 6144, 7168, 8192)
FAULT = os.environ.get("FAKE_NIXL_EP_FAULT", "")

topk_idx_t = torch.int32


class Config:
    pass


class EventHandle:
    pass


def install(wheel: str) -> None:
    sys.path.append(wheel)
    version = "".join(torch.__version__.split(".")[:2])
    sys.modules[f"nixl_ep_cu12.nixl_ep_cpp_torch{version}"] = sys.modules[__name__]


def get_low_latency_buffer_size_hint(tokens: int, hidden: int, ranks: int, experts: int) -> int:
    assert experts % ranks == 0
    return 4 * experts * tokens * 2 * hidden


def ask_etcd(request: str, rank: int, value: bytes = b"") -> Any:
    key = f"{os.environ['NIXL_ETCD_NAMESPACE']}/{rank}".encode()
    body = {name: base64.b64encode(text).decode() for name, text in (("key", key), ("value", value)) if text}
    url = f"{os.environ['NIXL_ETCD_ENDPOINTS']}/v3/kv/{request}"
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with opener.open(url, json.dumps(body).encode(), timeout=30) as reply:
        return json.load(reply)


def quantise(x: Tensor, round_scale: bool) -> tuple[Tensor, Tensor]:
    groups = x.float().unflatten(1, (-1, 128))
    amax = groups.abs().amax(2, keepdim=True).clamp_min(1e-4)
    scales = amax * (1 / 448)
    gains = torch.tensor(448.0) / amax
    if round_scale:
        scales = scales.double().log2().ceil().exp2().float()
        gains = 1 / scales
    return (groups * gains).to(torch.float8_e4m3fn).flatten(1), scales.squeeze(2)


class Buffer:
    def __init__(self, rank: int, explicitly_destroy: bool, low_latency_mode: bool, timeout_ms: int) -> None:
        assert explicitly_destroy and low_latency_mode and timeout_ms >= 0
        self.rank = rank
        self.timeout = timeout_ms / 1000
        self.fault = FAULT if rank == 1 or FAULT == "bf16" else ""
        self.uses_etcd = "NIXL_ETCD_ENDPOINTS" in os.environ
        self.inboxes: dict[int, Path] = {}
        self.sent: Counter[int] = Counter()
        self.taken: Counter[int] = Counter()
        self.halves: Counter[str] = Counter()
        # The library switches between two buffers as it is called, and each kernel clears the other one.
        self.buffers = itertools.cycle((0, 1))
        self.clean_buffer = 0

    def update_memory_buffers(self, ranks: int, local_experts: int, rdma_bytes: int, _nvl_bytes: int) -> None:
        assert not self.inboxes, "the buffers are sized once"
        assert 0 <= self.rank < ranks and (ranks < 8 or ranks % 8 == 0) and local_experts > 0
        self.local_experts = local_experts
        self.rdma_bytes = rdma_bytes
        self.masks = [-1] * ranks
        self.masks[self.rank] = 0
        self.inboxes[self.rank] = Path(tempfile.mkdtemp(prefix="nixl_ep"))
        if self.uses_etcd:
            ask_etcd("put", self.rank, self.get_local_metadata())
        if self.fault == "leak":
            os.open(os.devnull, os.O_RDONLY)

    def destroy(self) -> None:
        if self.uses_etcd:
            ask_etcd("deleterange", self.rank)
        shutil.rmtree(self.inboxes.pop(self.rank))

    def get_local_metadata(self) -> bytes:
        return bytes(self.inboxes[self.rank])

    def connect_ranks(self, peers: list[int], metadata: list[bytes] | None = None, *, activate: bool) -> None:
        assert peers and activate and (metadata is None) == self.uses_etcd
        for i, peer in enumerate(peers):
            assert peer not in self.inboxes and peer < len(self.masks)
            self.inboxes[peer] = Path((metadata[i] if metadata else self.fetch_metadata(peer)).decode())
            self.sent[peer] = self.taken[peer] = 0
            self.masks[peer] = 0
            self.send(peer, "hello", None)
        # The wrapper withdraws this rank's metadata on return, so the peers must have it by then.
        for peer in peers:
            self.receive(peer, "hello", timeout=300)

    def fetch_metadata(self, peer: int) -> bytes:
        while not (found := ask_etcd("range", peer).get("kvs")):
            time.sleep(0.01)
        return base64.b64decode(found[0]["value"])

    def disconnect_ranks(self, peers: list[int]) -> None:
        assert peers and self.rank not in peers
        for peer in peers:
            del self.inboxes[peer]
            self.masks[peer] = 1
            for letter in self.inboxes[self.rank].glob(f"{peer}-*"):
                letter.unlink()

    def update_mask_buffer(self, peer: int, mask: bool) -> None:
        assert peer != self.rank and (mask or peer in self.inboxes)
        self.masks[peer] = int(mask)

    def query_mask_buffer(self, status: Tensor) -> None:
        assert status.dtype == torch.int32 and len(status) == len(self.masks)
        status.copy_(torch.tensor(self.masks))

    def active(self) -> list[int]:
        return [rank for rank, mask in enumerate(self.masks) if not mask]

    def send(self, peer: int, kind: str, content: object) -> None:
        letter = self.inboxes[peer] / f"{self.rank}-{self.sent[peer]}"
        self.sent[peer] += 1
        letter.with_suffix(".part").write_bytes(pickle.dumps((kind, content)))
        letter.with_suffix(".part").rename(letter)

    def receive(self, peer: int, kind: str, timeout: float) -> Any:
        """Masks a peer that is too late, and returns None."""
        letter = self.inboxes[self.rank] / f"{peer}-{self.taken[peer]}"
        deadline = time.monotonic() + timeout
        while not letter.exists():
            if time.monotonic() > deadline:
                self.masks[peer] = 1
                return None
            time.sleep(0.001)
        self.taken[peer] += 1
        sent_kind, content = pickle.loads(letter.read_bytes())
        letter.unlink()
        assert sent_kind == kind, f"rank {peer} is in {sent_kind}, and this rank in {kind}"
        return content

    def receive_all(self, kind: str) -> dict[int, Any]:
        """Waits for all peers at once, as the kernels do."""
        deadline = time.monotonic() + self.timeout
        letters = {peer: self.receive(peer, kind, deadline - time.monotonic()) for peer in self.active()}
        return {peer: letters[peer] for peer in self.active()}

    def barrier(self) -> None:
        assert len(self.masks) <= 32, "the kernel traps unless it has a thread for each rank"
        for peer in self.active():
            self.send(peer, "barrier", None)
        self.receive_all("barrier")

    def start(self, half: str, send: Callable[[], None], receive: Callable[[], None], hook: bool) -> Any:
        buffer = next(self.buffers)

        def first_phase() -> None:
            assert buffer == self.clean_buffer, "a kernel ran on the buffer that the one before it had used"
            self.clean_buffer ^= 1
            self.halves[half] += 1
            send()

        launch(first_phase)
        return (lambda: launch(receive)) if hook else launch(receive)

    def check(self, rows: Tensor, ids: Tensor, tokens: int) -> None:
        hidden = rows.shape[-1]
        assert rows.dtype == torch.bfloat16 and rows.is_contiguous() and hidden in HIDDEN_SIZES
        assert ids.dtype == topk_idx_t and ids.is_contiguous() and len(ids) <= tokens and ids.shape[1] <= 16
        ranks = len(self.masks)
        assert get_low_latency_buffer_size_hint(tokens, hidden, ranks, ranks * self.local_experts) <= self.rdma_bytes

    def dispatch(self, x: Tensor, ids: Tensor, _stats: None, _waits: None, *settings: Any) -> tuple[Any, ...]:
        tokens, experts, fp8, round_scale, ue8m0, is_async, hook = settings
        self.check(x, ids, tokens)
        local, hidden = self.local_experts, x.shape[1]
        ranks = experts // local
        assert len(x) == len(ids) and not ue8m0 and not is_async
        assert experts % local == 0 and max(self.active()) < ranks <= len(self.masks) and ranks * tokens % 4 == 0
        rows = torch.empty(local, ranks * tokens, hidden, dtype=torch.float8_e4m3fn if fp8 else x.dtype)
        scales = torch.empty(local, hidden // 128, ranks * tokens).transpose(1, 2) if fp8 else None
        counts = torch.empty(local, dtype=torch.int32)
        sources = torch.empty(local, ranks * tokens, dtype=torch.int32)
        ranges = torch.empty(local, ranks, dtype=torch.int64)

        def send() -> None:
            if self.fault == f"stall:{self.halves['dispatch']}":
                time.sleep(1.2 * self.timeout)
            parts = quantise(x, round_scale) if fp8 else (x,)
            for peer in self.active():
                picked = [(ids == peer * local + expert).any(1).nonzero()[:, 0] for expert in range(local)]
                letter = [[p.numpy(), *(part[p].view(torch.uint8).numpy() for part in parts)] for p in picked]
                self.send(peer, "dispatch", letter)

        def receive() -> None:
            counts.zero_()
            ranges.zero_()
            letters = list(self.receive_all("dispatch").items())
            # Rows are packed in the order of their arrival, which changes from step to step.
            for peer, letter in letters[:: -1 if self.halves["dispatch"] % 2 else 1]:
                for expert, (picked, channels, *rest) in enumerate(letter):
                    start, count = int(counts[expert]), len(picked)
                    counts[expert] += count
                    ranges[expert, peer] = start << 32 | count
                    if count:
                        sources[expert, start : start + count] = torch.from_numpy(picked)
                        rows[expert, start : start + count].view(torch.uint8).copy_(torch.from_numpy(channels))
                    if count and scales is not None:
                        scales[expert, start : start + count] = torch.from_numpy(rest[0]).view(torch.float32)

        return rows, scales, counts, sources, ranges, None, self.start("dispatch", send, receive, hook)

    def combine(self, y: Tensor, ids: Tensor, weights: Tensor, *settings: Any) -> tuple[Any, ...]:
        sources, ranges, _waits, tokens, logfmt, zero_copy, is_async, hook, out = settings
        self.check(y, ids, tokens)
        local, hidden = self.local_experts, y.shape[2]
        assert y.shape[:2] == sources.shape == (local, ranges.shape[1] * tokens)
        assert weights.dtype == torch.float32 and weights.is_contiguous() and weights.shape == ids.shape
        assert not (logfmt or zero_copy or is_async or out)
        combined = torch.empty(len(ids), hidden, dtype=torch.bfloat16)

        def send() -> None:
            for peer in self.active():
                letter = []
                for expert, packed in enumerate(ranges[:, peer].tolist()):
                    span = slice(packed >> 32, (packed >> 32) + (packed & 0xFFFF_FFFF))
                    letter.append((sources[expert, span].numpy(), y[expert, span].view(torch.int16).numpy()))
                self.send(peer, "combine", letter)

        def receive() -> None:
            terms = torch.zeros(*ids.shape, hidden, dtype=torch.float64)
            for peer, letter in self.receive_all("combine").items():
                for expert, (picked, outputs) in enumerate(letter):
                    picks = torch.from_numpy(picked).long()
                    slots = (ids[picks] == peer * local + expert).int().argmax(1)
                    terms[picks, slots] = torch.from_numpy(outputs).view(torch.bfloat16).double()
            # A product is exact in float64, so each sum rounds as a fused one does.
            total = torch.zeros(len(ids), hidden)
            for k in range(ids.shape[1]):
                total = (total + terms[:, k] * weights[:, k, None]).to(y.dtype if self.fault == "bf16" else total.dtype)
            combined.copy_(total)
            if self.fault == f"flip:{self.halves['combine']}":
                combined.view(torch.int16)[2, 5] ^= 1

        return combined, None, self.start("combine", send, receive, hook)
