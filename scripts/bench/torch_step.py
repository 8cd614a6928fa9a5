"""The calls of --engine=torch in a bare script, on two ranks over gloo.

    torch_step.py TOKENS HIDDEN TOPK EXPERTS_PER_RANK STEPS

Prints the median, over steps, of the slower rank's microseconds.
"""

import os
import statistics
import sys
import tempfile
import time

import torch
import torch.distributed as dist
import torch.multiprocessing
from torch import Tensor

RANKS, WARMUP, ROUTINGS, GROUP = 2, 10, 16, 128


def exchange(rows: Tensor, sent: list[int], received: list[int]) -> Tensor:
    arrived = rows.new_empty(sum(received), rows.shape[1])
    dist.all_to_all_single(arrived, rows, received, sent)
    return arrived


def step(x: Tensor, y: Tensor, ids: Tensor, weights: Tensor, experts: int) -> tuple[Tensor, Tensor]:
    order = ids.flatten().argsort(stable=True)
    counts = torch.bincount(ids.flatten(), minlength=experts)
    arriving = torch.empty_like(counts)
    dist.all_to_all_single(arriving, counts)
    sent, received = torch.stack([counts, arriving]).view(2, RANKS, -1).sum(2).tolist()

    groups = x.float().view(len(x), -1, GROUP)
    amax = groups.abs().amax(2, keepdim=True).clamp_min(1e-4)
    codes = (groups * (torch.tensor(448.0) / amax)).to(torch.float8_e4m3fn)
    packed = torch.cat([part.flatten(1).view(torch.uint8) for part in (codes, amax * (1 / 448))], 1)
    rows = exchange(packed.index_select(0, order // ids.shape[1]), sent, received)

    back = exchange(y[: len(rows)].view(torch.uint8), received, sent).view(torch.bfloat16)
    places = order.argsort().view(ids.shape)
    total = torch.zeros(x.shape)
    for k in range(ids.shape[1]):
        total.addcmul_(back.index_select(0, places[:, k]).float(), weights[:, k, None])
    return rows, total.bfloat16()


def run(rank: int, store: str) -> None:
    tokens, hidden, topk, local_experts, steps = map(int, sys.argv[1:])
    # epbench gives each rank half of the cores.
    cores = sorted(os.sched_getaffinity(0))
    os.sched_setaffinity(0, cores[rank * len(cores) // RANKS : (rank + 1) * len(cores) // RANKS])
    dist.init_process_group("gloo", init_method="file://" + store, rank=rank, world_size=RANKS)
    torch.manual_seed(rank)
    x = torch.randn(tokens, hidden).bfloat16()
    y = torch.randn(RANKS * tokens * topk, hidden).bfloat16()
    routings = [torch.rand(tokens, RANKS * local_experts).topk(topk) for _ in range(ROUTINGS)]

    micros = []
    for i in range(WARMUP + steps):
        weights, ids = routings[i % ROUTINGS]
        start = time.perf_counter()
        _results = step(x, y, ids, weights, RANKS * local_experts)
        micros.append((time.perf_counter() - start) * 1e6)
    slowest = torch.tensor(micros[WARMUP:])
    dist.all_reduce(slowest, dist.ReduceOp.MAX)
    if rank == 0:
        print(statistics.median(slowest.tolist()))
    dist.destroy_process_group()


if __name__ == "__main__":
    os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", GLOO_SOCKET_IFNAME="lo")
    with tempfile.TemporaryDirectory() as folder:
        torch.multiprocessing.spawn(run, (os.path.join(folder, "store"),), RANKS)
