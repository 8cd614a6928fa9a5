"""Plants a fault in rank 1's all_to_all_single. Its name is WHAT-HALF, such as flip-dispatch."""

import ctypes
import inspect
import os
import signal
import time
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor

# The torch adapter's methods that exchange each half's rows.
SENDERS = {"dispatch": "send", "combine": "send_back"}


def install(name: str) -> None:
    what, half = name.split("-")
    exchange = dist.all_to_all_single
    earlier: list[Tensor] = []

    def faulty(rows: Tensor, *arguments: Any) -> None:
        callers = [frame.function for frame in inspect.stack(0)]
        is_target = dist.get_rank() == 1 and callers[1] == SENDERS[half]
        if is_target:
            interrupt(what)
        exchange(rows, *arguments)
        if is_target and what == "stale" and "take_back_to_back" in callers:
            earlier.append(rows.clone())
            rows.copy_(earlier[max(0, len(earlier) - 2)])
        elif is_target:
            damage(what, rows)

    dist.all_to_all_single = faulty  # type: ignore[assignment]


def interrupt(what: str) -> None:
    if what == "raise":
        raise OSError("a planted exception")
    if what == "crash":
        ctypes.string_at(0)
    if what == "hang":
        time.sleep(3600)
    if what == "stop":
        os.kill(os.getpid(), signal.SIGSTOP)


def damage(what: str, rows: Tensor) -> None:
    """The rows are bytes."""
    if what == "flip":
        # In BF16 this is the last bit of the fraction.
        rows[:, 6] ^= torch.arange(len(rows)) == len(rows) // 2
    if what == "lose":
        rows[len(rows) // 2] = 0
    if what == "swap":
        rows[[0, -1]] = rows[[-1, 0]]
