"""Horovod with PyTorch, on generated data.

cluster-setup run --launcher horovodrun --send examples/horovod_torch.py -- python horovod_torch.py
"""

import socket

import horovod.torch as hvd
import torch

hvd.init()
device = torch.device(f"cuda:{hvd.local_rank()}" if torch.cuda.is_available() else "cpu")

torch.manual_seed(hvd.rank())  # Each rank has data of its own.
x = torch.randn(256, 16, device=device)
y = x.sum(1, keepdim=True)
model = torch.nn.Sequential(torch.nn.Linear(16, 32), torch.nn.Tanh(), torch.nn.Linear(32, 1)).to(device)
optimizer = hvd.DistributedOptimizer(torch.optim.SGD(model.parameters(), lr=0.02), model.named_parameters())
hvd.broadcast_parameters(model.state_dict(), root_rank=0)

losses = []
for _ in range(50):
    optimizer.zero_grad()
    loss = torch.nn.functional.mse_loss(model(x), y)
    loss.backward()
    optimizer.step()
    losses.append(loss.item())

weights = sum(each.sum().item() for each in model.parameters())
print(  # In one write, so that the ranks' lines do not mix.
    f"rank {hvd.rank()} of {hvd.size()} on {socket.gethostname()}: "
    f"loss {losses[0]:.3f} -> {losses[-1]:.3f}, weights {weights:.6f}\n",
    end="",
)
