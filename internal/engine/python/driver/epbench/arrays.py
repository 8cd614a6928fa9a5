"""The tensors that steps read, and the way between them and the memory that the rank shares."""

from __future__ import annotations

import math
import mmap

import torch
from torch import Tensor

from epbench.adapter import Adapter, Payload, Received
from epbench.quantise import as_bytes, parts_of

UNKNOWN = -1
INVALID = -2


class Arrays:
    """Holds a rank's inputs on its device.

    Only the last step of a batch is checked. The steps before it get negated tokens, and outputs that
    are one row further on, so that nothing which they leave behind can pass for the last step's data.
    """

    def __init__(self, adapter: Adapter, memory: mmap.mmap, areas: dict[str, list[int]], routings: int) -> None:
        self.adapter = adapter
        self.bytes = torch.frombuffer(memory, dtype=torch.uint8)
        self.areas = areas
        case = adapter.case
        self.device = case.device
        self.hidden = case.hidden
        self.tokens = case.tokens_by_rank[case.rank]

        self.routing_shape = (routings, self.tokens, case.topk)
        ids = self.shared("picks", torch.int32, *self.routing_shape)
        weights = self.shared("weights", torch.float32, *self.routing_shape)
        self.routings = [
            (ids[i].to(self.device, adapter.ids_dtype, copy=True), weights[i].to(self.device, copy=True))
            for i in range(routings)
        ]
        self.load_tokens()
        self.x = copy_of(self.last_x)
        self.y = torch.zeros(adapter.output_rows + 1, case.hidden, dtype=torch.bfloat16, device=self.device)
        self.last_y = adapter.view_outputs(self.y[:-1])
        self.earlier_y = adapter.view_outputs(self.y[1:])

    def shared(self, area: str, dtype: torch.dtype, *shape: int) -> Tensor:
        """Views the start of one of the areas that engine.go lays out."""
        start, room = self.areas[area]
        size = math.prod(shape) * dtype.itemsize
        if size > room:
            raise ValueError(f"{list(shape)} of {dtype} is more than this case can have in its {area}")
        return self.bytes[start : start + room].view(dtype)[: math.prod(shape)].view(shape)

    def load_tokens(self) -> None:
        case = self.adapter.case
        prepare = self.adapter.prepare_tokens
        if case.prequantised:
            channels = self.shared("tokens", torch.uint8, self.tokens, case.channel_bytes).to(self.device, copy=True)
            scales = self.shared("token scales", torch.uint8, self.tokens, case.scale_bytes).to(self.device, copy=True)
            self.last_x = prepare((channels, scales))
            self.earlier_x = prepare((~channels, scales))
        else:
            x = self.shared("tokens", torch.bfloat16, self.tokens, self.hidden).to(self.device, copy=True)
            self.last_x = prepare(x)
            self.earlier_x = prepare(-x)

    def use_tokens(self, payload: Payload) -> None:
        """Copies, since a graph reads its tokens at the address that it was captured with."""
        for to, source in zip(parts_of(self.x), parts_of(payload), strict=True):
            to.copy_(source)

    def load_weights(self, routing: int) -> None:
        self.routings[routing][1].copy_(self.shared("weights", torch.float32, *self.routing_shape)[routing])

    def load_outputs(self, count: int) -> None:
        places = self.shared("places", torch.int64, count)
        if count and places.max() >= len(self.y):
            raise IndexError(f"a pick came in row {places.max()}, but output_rows is {self.adapter.output_rows}")
        self.y[places.to(self.device)] = self.shared("outputs", torch.bfloat16, count, self.hidden).to(self.device)

    def repeat_outputs(self, period: int) -> None:
        for rows in self.y.split(period)[1:]:
            rows.copy_(self.y[: len(rows)])

    def store_combined(self, combined: object) -> None:
        shape = (self.tokens, self.hidden)
        if not isinstance(combined, Tensor) or combined.dtype != torch.bfloat16 or combined.shape != shape:
            got = f"{combined.dtype} {list(combined.shape)}" if isinstance(combined, Tensor) else repr(combined)
            raise TypeError(f"combine must return torch.bfloat16 {list(shape)}, and returned {got}")
        self.shared("combined", torch.bfloat16, *shape).copy_(combined)

    def store_received(self, received: Received, room: int) -> int:
        """Writes out each pick's row and what is known of it, and returns how many there are."""
        rows = received.rows[:room].long()
        parts = parts_of(received.payload)
        widths = [part.shape[-1] * part.element_size() for part in parts]
        row_bytes = [size for size in (self.adapter.case.channel_bytes, self.adapter.case.scale_bytes) if size]
        if widths != row_bytes:
            raise TypeError(f"a received row must have parts of {row_bytes} bytes, and has {widths}")
        for area, part in zip(("channels", "scales"), parts, strict=False):
            picked = as_bytes(part.flatten(0, -2))[rows]
            self.shared(area, torch.uint8, *picked.shape).copy_(picked)

        # The columns are those of the type arrival in buffers.go.
        table = self.shared("arrivals", torch.int64, len(rows), 5)
        table.fill_(UNKNOWN)
        table[:, 0] = rows
        table[:, 1] = received.experts[:room]
        if received.sources is not None:
            table[:, 2] = received.sources[:room]
            if received.tokens is not None:
                table[:, 3] = received.tokens[:room].where(received.tokens[:room] >= 0, INVALID)
        if received.weights is not None:
            table[:, 4] = received.weights[:room].float().view(torch.int32).long() & 0xFFFF_FFFF
        return len(rows)


def copy_of(payload: Payload) -> Payload:
    return (payload[0].clone(), payload[1].clone()) if isinstance(payload, tuple) else payload.clone()
