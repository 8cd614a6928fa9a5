"""Replays an adapter's dispatch and combine from CUDA graphs."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor

from epbench.adapter import Adapter, Payload


class Graphs:
    """Stands in for an adapter in the timing loop. Each half is a graph, so that events can go between them.

    The low-latency libraries switch between two buffers on every call, and a graph is tied to the
    buffer that it was captured with. So each half is captured twice, and the two take turns.
    """

    def __init__(self, adapter: Adapter, x: Payload, outputs: Sequence[Tensor], routing: tuple[Tensor, Tensor]) -> None:
        """All ranks call this together."""
        self.ids = routing[0].clone()
        self.weights = routing[1].clone()
        # A library sets itself up in its first calls, in ways that cannot be captured.
        adapter.combine(outputs[0], self.ids, self.weights, adapter.dispatch(x, self.ids, self.weights))
        torch.cuda.synchronize()
        self.turn = 0
        self.dispatches = capture_twice(partial(adapter.dispatch, x, self.ids, self.weights))
        self.combines = {
            (id(y), id(handle)): capture_twice(partial(adapter.combine, y, self.ids, self.weights, handle))
            for y in outputs
            for _, handle in self.dispatches
        }

    def load(self, routing: tuple[Tensor, Tensor]) -> None:
        """Copies a routing to where the graphs read it."""
        self.ids.copy_(routing[0])
        self.weights.copy_(routing[1])

    def dispatch(self, x: Any, ids: Tensor, weights: Tensor) -> Any:
        return self.replay(self.dispatches)

    def combine(self, y: Tensor, ids: Tensor, weights: Tensor, handle: Any) -> Tensor:
        combined: Tensor = self.replay(self.combines[id(y), id(handle)])
        return combined

    def replay(self, pair: list[tuple[torch.cuda.CUDAGraph, Any]]) -> Any:
        graph, result = pair[self.turn]
        self.turn ^= 1
        graph.replay()
        return result

    def hand_back(self) -> None:
        """Leaves the buffers as the library expects to find them in its next direct call."""
        if self.turn:
            self.replay(self.dispatches)


def capture_twice(call: Callable[[], Any]) -> list[tuple[torch.cuda.CUDAGraph, Any]]:
    pair = []
    for _ in range(2):
        graph = torch.cuda.CUDAGraph()
        # Libraries have threads of their own that go on calling CUDA.
        with torch.cuda.graph(graph, capture_error_mode="thread_local"):
            result = call()
        pair.append((graph, result))
    return pair
