"""PyTorch DistributedDataParallel on generated data, under mpirun, srun, sbatch or torchrun alike.

cluster-setup run --env train --send examples/torch_ddp.py -- python torch_ddp.py
"""

import gc
import os
import socket

import torch
import torch.distributed as dist
import torch.distributed.nn  # Imported after init_process_group, it would keep the group alive for good.

on_gpu = torch.cuda.is_available()
device = torch.device(f"cuda:{os.environ['LOCAL_RANK']}" if on_gpu else "cpu")
if on_gpu:
    torch.cuda.set_device(device)
dist.init_process_group("nccl" if on_gpu else "gloo")

torch.manual_seed(dist.get_rank())  # Each rank has data of its own.
x = torch.randn(256, 16, device=device)
y = x.sum(1, keepdim=True)
layers = torch.nn.Sequential(torch.nn.Linear(16, 32), torch.nn.Tanh(), torch.nn.Linear(32, 1))
model = torch.nn.parallel.DistributedDataParallel(layers.to(device))
optimizer = torch.optim.SGD(model.parameters(), lr=0.02)

losses = []
for _ in range(50):
    optimizer.zero_grad()
    loss = torch.nn.functional.mse_loss(model(x), y)
    loss.backward()
    optimizer.step()
    losses.append(loss.item())

weights = sum(each.sum().item() for each in model.parameters())
print(  # In one write, so that the ranks' lines do not mix.
    f"rank {dist.get_rank()} of {dist.get_world_size()} on {socket.gethostname()}: "
    f"loss {losses[0]:.3f} -> {losses[-1]:.3f}, weights {weights:.6f}\n",
    end="",
)

# Free the group before Python exits. Otherwise its threads run on, and now and then one aborts the rank (status 134).
dist.barrier()
del model, optimizer, loss
gc.collect()
dist.destroy_process_group()
