// The product's own kernels, compiled for the host.
#include "simt.h"

#include "kernels.cu"

FAKE_KERNEL(scatter_fp8);
FAKE_KERNEL(scatter_bf16);
FAKE_KERNEL(reduce);
FAKE_KERNEL(scatter_fp8_inline);
FAKE_KERNEL(scatter_bf16_inline);
FAKE_KERNEL(reduce_inline);
FAKE_KERNEL(copy_list);
FAKE_KERNEL(place_picks);
FAKE_KERNEL(line_up);
FAKE_KERNEL(exchange);
