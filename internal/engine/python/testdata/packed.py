# /// epbench
# transports: {cpu: gloo}
# protocols:
#   ll: {adapter: Packed}
# ///
"""Rows packed by expert, and a combine that only adds: backwards, and in BF16."""

from typing import Any

from torch import Tensor

from epbench.adapter import Case, Received, Weighting
from epbench.adapters.torch import RowForEachPick


class Packed(RowForEachPick):
    weighting = Weighting.CALLER_BY_PICK

    def __init__(self, case: Case) -> None:
        super().__init__(case)
        self.roundings = case.topk

    def order(self, handle: Any) -> Tensor:
        return super().received(handle).experts.argsort(stable=True)

    def received(self, handle: Any) -> Received:
        counts = handle[1].counts.sum(0)
        return Received.by_expert(self.unpack(handle[0][self.order(handle)]), counts.cumsum(0) - counts, counts)

    def combine(self, y: Tensor, ids: Tensor, weights: Tensor, handle: Any) -> Tensor:
        back = self.send_back(y[self.order(handle).argsort()], handle[1])
        total = y.new_zeros(len(ids), self.case.hidden)
        for rows in reversed(handle[1].rows.view(ids.shape).unbind(1)):
            total += back[rows]
        return total
