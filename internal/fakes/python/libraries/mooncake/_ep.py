"""Plays Mooncake's extension on a machine with neither IBGDA nor NVLink, so that its real fallback runs.

The wheel's package extends its path, and so finds this file. Its ElasticBuffer has no fallback, so the
stand-in for DeepEP V2 takes its place, held to the signatures in the wheel.
"""

import importlib
import inspect
from typing import Any

import torch.distributed as dist
from deep_ep import V2
from torch import Tensor

EPBENCH_STAND_IN = True


class Buffer:
    def __init__(self, _rank: int, _ranks: int, size: int, _disable_p2p: bool) -> None:
        assert size > 0

    def ibgda_disabled(self) -> bool:
        return True

    def p2p_enabled(self) -> bool:
        return False


def get_ep_buffer_size_hint(tokens: int, hidden: int, ranks: int, experts: int) -> int:
    assert experts % ranks == 0
    return 4 * tokens * hidden * experts


def gather_stacked(stacked: Tensor, part: Tensor, group: Any) -> None:
    """NCCL takes an output with a dimension for the ranks, and gloo does not."""
    dist.all_gather(list(stacked), part, group=group)


vars(dist)["all_gather_into_tensor"] = gather_stacked

elastic = importlib.import_module("mooncake.mooncake_elastic_buffer")
published = elastic.ElasticBuffer


class HeldToTheWheel(V2):
    transport = "nccl"

    def __init__(self, **keywords: Any) -> None:
        inspect.signature(published).bind(**keywords)
        super().__init__(**keywords)

    def dispatch(self, *arguments: Any, **keywords: Any) -> Any:
        inspect.signature(published.dispatch).bind(self, *arguments, **keywords)
        return super().dispatch(*arguments, **keywords)

    def combine(self, *arguments: Any, **keywords: Any) -> Any:
        inspect.signature(published.combine).bind(self, *arguments, **keywords)
        return super().combine(*arguments, **keywords)


vars(elastic)["ElasticBuffer"] = HeldToTheWheel
