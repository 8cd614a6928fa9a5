"""epbench's quantisation in torch, bit for bit."""

from __future__ import annotations

import torch
from torch import Tensor
from torch.nn.functional import pad

from epbench.adapter import Payload

GROUP = 128
E4M3_MAX = 448.0
AMAX_FLOOR = 1e-4
FRACTION_BITS = 0x007F_FFFF


def quantise(x: Payload, dtype: str) -> Payload:
    """Returns e4m3 rows and their float32 scales. For bf16, and if it is prequantised, x stays as it is."""
    if dtype == "bf16" or isinstance(x, tuple):
        return x
    tokens, hidden = x.shape
    padding = -hidden % GROUP
    wide = pad(x.float(), (0, padding)) if padding else x.float()
    groups = wide.view(tokens, (hidden + padding) // GROUP, GROUP)
    amax = groups.abs().amax(2, keepdim=True).clamp_min(AMAX_FLOOR)
    scales = amax * (1 / E4M3_MAX)
    if dtype == "fp8-pow2":
        # Any fraction carries into the exponent, which rounds up to a power of two.
        scales = ((scales.view(torch.int32) + FRACTION_BITS) & ~FRACTION_BITS).view(torch.float32)
        scaled = groups / scales
    else:
        # A Python number over a tensor would be a reciprocal and a product, which round twice.
        scaled = groups * (torch.full_like(amax, E4M3_MAX) / amax)
    return scaled.to(torch.float8_e4m3fn).flatten(1)[:, :hidden].contiguous(), scales.squeeze(2)


def parts_of(payload: Payload) -> tuple[Tensor, ...]:
    return payload if isinstance(payload, tuple) else (payload,)


def as_bytes(rows: Tensor) -> Tensor:
    """Views a matrix as bytes. Torch refuses that for some strides of one column, so it goes through a vector."""
    flat = rows.contiguous().view(-1).as_strided((rows.numel(),), (1,))
    return flat.view(torch.uint8).view(len(rows), rows.shape[1] * rows.element_size())


def from_bytes(rows: Tensor, dtype: torch.dtype) -> Tensor:
    """Copies a matrix of bytes, of any alignment, into one of another type."""
    values = rows.new_empty((len(rows), rows.shape[1] // dtype.itemsize), dtype=dtype)
    as_bytes(values).copy_(rows)
    return values
