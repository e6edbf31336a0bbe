"""DeepSpeed with ZeRO stage 1, on generated data.

cluster-setup run --launcher deepspeed --send examples/deepspeed -- python train.py --deepspeed_config ds_config.json
"""

import argparse
import os
import socket

import deepspeed
import torch
import torch.distributed as dist

arguments = deepspeed.add_config_arguments(argparse.ArgumentParser()).parse_args()
model = torch.nn.Sequential(torch.nn.Linear(16, 32), torch.nn.Tanh(), torch.nn.Linear(32, 1))
engine, *_ = deepspeed.initialize(arguments, model, model_parameters=model.parameters())

torch.manual_seed(dist.get_rank())  # Each rank has data of its own.
x = torch.randn(engine.train_micro_batch_size_per_gpu(), 16, device=engine.device)
y = x.sum(1, keepdim=True)

losses = []
for _ in range(50):
    loss = torch.nn.functional.mse_loss(engine(x), y)
    engine.backward(loss)
    engine.step()
    losses.append(loss.item())

weights = sum(each.sum().item() for each in model.parameters())
print(  # In one write, so that the ranks' lines do not mix.
    f"rank {dist.get_rank()} of {dist.get_world_size()} on {socket.gethostname()}: "
    f"loss {losses[0]:.3f} -> {losses[-1]:.3f}, weights {weights:.6f}\n",
    end="",
    flush=True,
)
dist.barrier()
dist.destroy_process_group()
# DeepSpeed keeps its process groups, and so their threads. One could abort the rank while Python shuts down.
os._exit(0)
