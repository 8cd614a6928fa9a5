# /// epbench
# summary: does nothing, so that its steps show what the harness costs
# transports: {cpu: none}
# protocols:
#   ll: {adapter: Nothing}
# ///
"""An adapter for --verify=off."""

import torch
from torch import Tensor

from epbench.adapter import Adapter, Received


class Nothing(Adapter):
    output_rows = 0

    def dispatch(self, x: Tensor, ids: Tensor, weights: Tensor) -> Tensor:
        return x

    def combine(self, y: Tensor, ids: Tensor, weights: Tensor, handle: Tensor) -> Tensor:
        return handle

    def received(self, handle: Tensor) -> Received:
        none = torch.zeros(0, dtype=torch.int64)
        return Received(handle, none, none)
