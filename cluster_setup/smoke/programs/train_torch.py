"""A small network under DistributedDataParallel. It runs on the nodes, in the user's Python, which may be old.

Each rank draws its own data and initial weights, so only real communication makes the final weights equal.
"""

import hashlib
import json
import socket
import time
from datetime import timedelta

import torch
import torch.distributed as dist

FEATURES, SAMPLES, STEPS, LARGE = 16, 256, 30, 1 << 20


def fastest_all_reduce(count: int, rounds: int) -> float:
    tensor, times = torch.zeros(count), []
    for _ in range(rounds):
        dist.barrier()
        start = time.perf_counter()
        dist.all_reduce(tensor)
        times.append(time.perf_counter() - start)
    return min(times)


def distinct_hosts() -> int:
    mine = torch.tensor(list(hashlib.sha256(socket.gethostname().encode()).digest()))
    everyone = [torch.zeros_like(mine) for _ in range(dist.get_world_size())]
    dist.all_gather(everyone, mine)
    return len({tuple(name.tolist()) for name in everyone})


def main() -> None:
    torch.set_num_threads(1)
    dist.init_process_group("gloo", timeout=timedelta(seconds=120))
    rank, world_size = dist.get_rank(), dist.get_world_size()

    torch.manual_seed(rank)
    x = torch.randn(SAMPLES, FEATURES)
    y = x @ torch.linspace(0, 1, FEATURES).unsqueeze(1)
    layers = torch.nn.Sequential(torch.nn.Linear(FEATURES, 32), torch.nn.Tanh(), torch.nn.Linear(32, 1))
    model = torch.nn.parallel.DistributedDataParallel(layers)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.05)

    losses = []
    for _ in range(STEPS):
        optimizer.zero_grad()
        loss = torch.nn.functional.mse_loss(model(x), y)
        loss.backward()
        optimizer.step()
        total = loss.detach().clone()
        dist.all_reduce(total)
        losses.append(round(total.item() / world_size, 6))

    weights = repr([parameter.tolist() for parameter in model.parameters()])
    result = {
        "rank": rank,
        "world_size": world_size,
        "hosts": distinct_hosts(),
        "data": repr(y[0].item()),
        "weights": hashlib.sha256(weights.encode()).hexdigest(),
        "losses": losses,
        "latency_us": round(fastest_all_reduce(1, 20) * 1e6, 1),
        "bandwidth_mb_s": round(4 * LARGE / fastest_all_reduce(LARGE, 3) / 1e6, 1),
    }
    print("\nRESULT", json.dumps(result), flush=True)
    dist.barrier()
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
