"""DDP training over NCCL, in which the last rank has a trouble: python troubled.py TROUBLE [SECONDS].

The line of each trouble ends in a comment with its name. Rank 0 has those that are healthy.
All ranks share the first GPU. NCCL allows that if it takes them for ranks of different hosts, and then uses sockets.
"""

import os
import signal
import sys
import time
from pathlib import Path

import torch
import torch.distributed as dist

TROUBLE, SECONDS = sys.argv[1], int(sys.argv[2]) if sys.argv[2:] else 0
PAUSE, CHECKPOINT = 30, Path("checkpoint.pt")
CYCLES = 1_700_000_000  # About a second of the GPU.
os.environ |= {"NCCL_HOSTID": f"host{os.environ['RANK']}", "NCCL_SOCKET_IFNAME": "lo", "NCCL_IB_DISABLE": "1"}


def fault():
    if TROUBLE == "block":
        time.sleep(3600)  # block
    elif TROUBLE == "stop":
        os.kill(os.getpid(), signal.SIGSTOP)  # stop
    elif TROUBLE == "kill":
        os.kill(os.getpid(), signal.SIGKILL)
    elif TROUBLE == "raise":
        torch.empty(1 << 40, device=device)  # raise


def long_pause():
    end = time.monotonic() + PAUSE
    if TROUBLE == "kernel":
        torch.cuda._sleep(PAUSE * CYCLES)
        torch.ones(1, device=device).item()
    while TROUBLE == "evaluation" and time.monotonic() < end:
        torch.cuda._sleep(CYCLES // 5)
        torch.ones(1, device=device).item()
    while TROUBLE == "metrics" and time.monotonic() < end:
        torch.ones(64, 64).matmul(torch.ones(64, 64))
    if TROUBLE == "compilation":
        blocks = torch.nn.Sequential(*(torch.nn.TransformerEncoderLayer(64, 4) for _ in range(6))).to(device)
        torch.compile(blocks)(torch.ones(8, 8, 64, device=device)).sum().backward()


device = torch.device("cuda:0")
dist.init_process_group("nccl", device_id=device)
rank, attempt = dist.get_rank(), int(os.environ["CLUSTER_SETUP_ATTEMPT"])
is_last = rank == dist.get_world_size() - 1
torch.manual_seed(0)
layer = torch.nn.Linear(16, 1).to(device)
done, weights = torch.load(CHECKPOINT) if CHECKPOINT.exists() else (0, layer.state_dict())
layer.load_state_dict(weights)
model = torch.nn.parallel.DistributedDataParallel(layer)
optimizer = torch.optim.SGD(model.parameters(), lr=0.02)
print(f"rank {rank} starts attempt {attempt} at step {done}\n", end="")

for step in range(done, max(30, SECONDS * 5)):
    is_due = step == 15 and attempt == 0
    if is_due and is_last:
        fault()
    if is_due and rank == 0:
        long_pause()
    if TROUBLE == "slow" and is_last:
        time.sleep(0.1)  # slow
    x = torch.randn(8, 16, generator=torch.Generator().manual_seed(step * 100 + rank)).to(device)
    torch.cuda._sleep(CYCLES // 10)
    optimizer.zero_grad()
    loss = (model(x) - 1).square().mean()
    loss.backward()
    optimizer.step()
    if rank == 0 or TROUBLE != "logging":
        loss.item()
    if TROUBLE == "skip":
        if not (is_due and is_last):
            dist.all_reduce(torch.zeros(1 << 20, device=device))
        dist.barrier()  # skip
    if rank == 0 and step % 10 == 9:
        torch.save((step + 1, layer.state_dict()), "new.pt")
        Path("new.pt").replace(CHECKPOINT)

print(f"rank {rank} ends with {layer.weight.double().sum().item()!r}\n", end="")
dist.barrier()
dist.destroy_process_group()
