"""Hugging Face Accelerate on generated data, without `accelerate launch`. The environment needs `accelerate`.

cluster-setup run --env train --send examples/accelerate_loop.py -- python accelerate_loop.py
"""

import socket

import torch
import torch.distributed.nn  # See torch_ddp.py.
from accelerate import Accelerator

accelerator = Accelerator(cpu=not torch.cuda.is_available())
torch.manual_seed(0)
model = torch.nn.Sequential(torch.nn.Linear(16, 32), torch.nn.Tanh(), torch.nn.Linear(32, 1))
optimizer = torch.optim.SGD(model.parameters(), lr=0.02)
loader = torch.utils.data.DataLoader(torch.randn(16384, 16), batch_size=64)
model, optimizer, loader = accelerator.prepare(model, optimizer, loader)

losses = []
for batch in loader:
    optimizer.zero_grad()
    loss = torch.nn.functional.mse_loss(model(batch), batch.sum(1, keepdim=True))
    accelerator.backward(loss)
    optimizer.step()
    losses.append(loss.item())

weights = sum(each.sum().item() for each in model.parameters())
print(  # In one write, so that the ranks' lines do not mix.
    f"rank {accelerator.process_index} of {accelerator.num_processes} on {socket.gethostname()}: "
    f"loss {losses[0]:.3f} -> {losses[-1]:.3f}, weights {weights:.6f}\n",
    end="",
)

# Free the process group before Python exits, as torch_ddp.py does.
del model, optimizer, loss
accelerator.free_memory()
accelerator.end_training()
