"""Clocks that note moments cheaply, and turn them into nanoseconds afterwards."""

from __future__ import annotations

import time
from array import array
from collections import deque
from collections.abc import Callable

import torch


class HostClock:
    """For the CPU, where a call returns when its work is done."""

    name = "host"

    def __init__(self) -> None:
        self.moments = array("q")

    def mark(self) -> None:
        self.moments.append(time.perf_counter_ns())

    def make_room(self) -> None:
        """Is called between steps, outside the clock."""

    def take_moments(self) -> array[int]:
        """Returns the moments since the last call."""
        moments = self.moments
        self.moments = array("q")
        return moments

    def synchronize(self) -> None:
        """Waits until the device has done all that it was given."""


class EventClock(HostClock):
    """For a GPU. The host runs ahead, and waits only for an event that is hundreds of steps old."""

    name = "cuda events"
    EVENTS = 1024
    MOST_MARKS_IN_A_STEP = 8

    def __init__(self, tick: Callable[[], None]) -> None:
        super().__init__()
        self.tick = tick
        self.stream = torch.cuda.current_stream()
        self.free = [torch.cuda.Event(enable_timing=True) for _ in range(self.EVENTS)]
        # Torch creates an event when it is first recorded, which must not happen inside the clock.
        for event in self.free:
            event.record(self.stream)
        self.recorded: deque[torch.cuda.Event] = deque()
        self.elapsed = 0

    def mark(self) -> None:
        event = self.free.pop()
        event.record(self.stream)
        self.recorded.append(event)

    def make_room(self) -> None:
        while len(self.free) < self.MOST_MARKS_IN_A_STEP:
            self.read_oldest()

    def read_oldest(self) -> None:
        """Measures from each event to the next, since a float32 of milliseconds is too coarse for a whole batch."""
        event = self.recorded.popleft()
        self.moments.append(self.elapsed)
        if self.recorded:
            self.recorded[0].synchronize()
            self.elapsed += round(event.elapsed_time(self.recorded[0]) * 1e6)
        self.free.append(event)
        self.tick()

    def take_moments(self) -> array[int]:
        while self.recorded:
            self.read_oldest()
        return super().take_moments()

    def synchronize(self) -> None:
        torch.cuda.synchronize()
