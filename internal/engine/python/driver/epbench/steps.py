"""The timing loops."""

from __future__ import annotations

import gc
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from epbench.adapter import Adapter
from epbench.arrays import Arrays
from epbench.channel import STEPS, WAITING, Channel
from epbench.clocks import EventClock, HostClock
from epbench.graphs import Graphs

# The values of engine.KillPoint.
BEFORE_DISPATCH, AFTER_SENDING, BEFORE_COMBINE = range(3)


@dataclass(frozen=True)
class Batch:
    """An engine.Steps."""

    count: int
    routing: int
    dispatch: bool
    combine: bool
    line_up: bool
    cold_cache: bool
    # Sending and receiving are timed apart.
    hooks: bool
    # The rank is called back inside the clock as each step begins, for --inject.
    fault: bool
    # The rank is called back before each step, and may end the batch or name a point at which to die.
    supervised: bool


class Stepper:
    """Takes batches of steps, and keeps what the latest dispatch and the latest combine returned."""

    def __init__(self, adapter: Adapter, arrays: Arrays, channel: Channel, has_hooks: bool, cache_bytes: int) -> None:
        self.adapter = adapter
        self.arrays = arrays
        self.channel = channel
        self.has_hooks = has_hooks
        self.clock = HostClock() if adapter.case.device.type == "cpu" else EventClock(channel.tick)
        self.cache_bytes = cache_bytes
        self.eviction: Tensor | None = None
        self.graphs: Graphs | None = None
        self.routing = arrays.routings[0]
        self.handle: Any = None
        self.combined: Tensor | None = None
        # The ranks that take steps with this one.
        self.ranks: list[int] = []
        # The ranks that the library leaves out now, and those that it left out of the latest halves.
        self.masked: list[int] = []
        self.masked_in_dispatch: list[int] = []
        self.masked_in_combine: list[int] = []

    def barrier(self) -> None:
        # Peers may be checking data for longer than the timeout, so this wait is no sign of a hang.
        self.channel.board[WAITING] = 1
        # A library's barrier would mask such peers, so the ranks meet first, unless some may be dead.
        if not self.adapter.case.elastic:
            self.adapter.meet(self.ranks)
        self.adapter.barrier(self.ranks)
        self.clock.synchronize()
        self.channel.board[WAITING] = 0
        self.channel.tick()
        self.watch_masks()

    def watch_masks(self) -> None:
        """Tells the rank of any change, since a library may mask a slow peer and raise nothing."""
        masked = self.adapter.masked()
        if masked != self.masked:
            self.masked = masked
            self.channel.ask("masked", ranks=masked)

    def run(self, batch: Batch) -> int:
        """Writes the steps' times to shared memory, and returns how many steps there were."""
        self.barrier()
        arrays = self.arrays
        if self.graphs and batch.hooks:
            self.graphs.hand_back()
            self.graphs = None
        elif self.adapter.case.graph and not self.graphs and not batch.hooks:
            self.graphs = Graphs(self.adapter, arrays.x, (arrays.last_y, arrays.earlier_y), self.routing)
            self.barrier()

        # Each pair is the two marks of a step that a column of the times lies between.
        if batch.hooks:
            take, spans = self.take_with_hooks, [(0, 2), (2, 4), (0, 1), (2, 3)]
        elif batch.line_up or batch.fault or batch.supervised:
            take, spans = self.take_one_by_one, [(0, 1), (2, 3)]
        else:
            take, spans = self.take_back_to_back, [(0, 1), (1, 2)]

        gc.disable()
        last = max(0, batch.count - 1)
        if batch.dispatch and last > 0:
            arrays.use_tokens(arrays.earlier_x)
        taken = take(batch, range(last), arrays.earlier_y)
        if batch.dispatch:
            arrays.use_tokens(arrays.last_x)
        if taken == last:
            taken = take(batch, range(last, batch.count), arrays.last_y)
        self.store_times(spans, taken)
        gc.enable()

        self.watch_masks()
        if not batch.supervised:
            self.masked_in_combine = self.masked
            if batch.dispatch:
                self.masked_in_dispatch = self.masked
        self.barrier()
        return taken

    def store_times(self, spans: list[tuple[int, int]], steps: int) -> None:
        moments = self.clock.take_moments()
        if steps > 0:
            marks = torch.frombuffer(moments, dtype=torch.int64).view(steps, -1)
            times = self.arrays.shared("times", torch.int64, steps, 4)
            for column, (start, end) in enumerate(spans):
                times[:, column] = marks[:, end] - marks[:, start]

    def select_routing(self, batch: Batch, step: int) -> tuple[Tensor, Tensor]:
        if batch.dispatch:
            routings = self.arrays.routings
            self.routing = routings[(batch.routing + step) % len(routings)]
            if self.graphs:
                self.graphs.load(self.routing)
        return self.routing

    def take_back_to_back(self, batch: Batch, steps: range, y: Tensor) -> int:
        """Like the other loops, returns the number of the batch's steps that are now done."""
        halves = self.graphs or self.adapter
        x = self.arrays.x
        mark = self.clock.mark
        board = self.channel.board
        for step in steps:
            ids, weights = self.select_routing(batch, step)
            self.clock.make_room()
            mark()
            if batch.dispatch:
                self.handle = halves.dispatch(x, ids, weights)
            mark()
            if batch.combine:
                self.combined = halves.combine(y, ids, weights, self.handle)
            mark()
            board[STEPS] = step + 1
        return steps.stop

    def take_with_hooks(self, batch: Batch, steps: range, y: Tensor) -> int:
        mark = self.clock.mark
        for step in steps:
            ids, weights = self.select_routing(batch, step)
            self.begin_step(batch)
            mark()
            self.handle, receive = self.adapter.send_dispatch(self.arrays.x, ids, weights)
            mark()
            receive()
            mark()
            self.combined, receive = self.adapter.send_combine(y, ids, weights, self.handle)
            mark()
            receive()
            mark()
            self.channel.board[STEPS] = step + 1
        return steps.stop

    def take_one_by_one(self, batch: Batch, steps: range, y: Tensor) -> int:
        """Is for steps that have untimed work between them, or between their halves."""
        halves = self.graphs or self.adapter
        x = self.arrays.x
        mark = self.clock.mark
        for step in steps:
            orders = self.channel.ask("progress", step=step) if batch.supervised else {"more": True}
            if not orders["more"]:
                return step
            ids, weights = self.select_routing(batch, step)
            self.begin_step(batch)
            if "die_at" in orders:
                self.die(orders["die_at"], ids, weights)

            mark()
            if batch.fault:
                self.clock.synchronize()
                self.channel.ask("fault", step=step)
            if batch.dispatch:
                self.handle = halves.dispatch(x, ids, weights)
            mark()
            if batch.supervised and batch.dispatch:
                self.watch_masks()
                self.masked_in_dispatch = self.masked
            mark()
            if batch.combine:
                self.combined = halves.combine(y, ids, weights, self.handle)
            mark()
            if batch.supervised:
                self.watch_masks()
                self.masked_in_combine = self.masked
            self.channel.board[STEPS] = step + 1
        return steps.stop

    def begin_step(self, batch: Batch) -> None:
        self.clock.make_room()
        if batch.cold_cache:
            # A peer that is still being timed may share this cache, so wait for it first.
            self.adapter.barrier(self.ranks)
            if self.eviction is None:
                self.eviction = torch.ones(self.cache_bytes // 4, device=self.adapter.case.device)
            # Reading leaves clean lines, so the step pays for no write-backs.
            self.eviction.sum()
        if batch.line_up:
            self.adapter.barrier(self.ranks)

    def die(self, point: int, ids: Tensor, weights: Tensor) -> None:
        """Takes a step as far as the point, where the rank kills this process and itself."""
        if point == AFTER_SENDING and self.has_hooks:
            self.adapter.send_dispatch(self.arrays.x, ids, weights)
        elif point != BEFORE_DISPATCH:
            self.adapter.dispatch(self.arrays.x, ids, weights)
        self.clock.synchronize()
        self.channel.ask("die")
