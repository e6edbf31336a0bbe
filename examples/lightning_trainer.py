"""PyTorch Lightning on generated data. The environment needs the package `lightning`.

cluster-setup run --env train --send examples/lightning_trainer.py -- python lightning_trainer.py
"""

import gc
import os
import socket

import lightning
import torch
import torch.distributed.nn  # See torch_ddp.py.


class Model(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.layers = torch.nn.Sequential(torch.nn.Linear(16, 32), torch.nn.Tanh(), torch.nn.Linear(32, 1))
        self.losses = []

    def training_step(self, batch, index):
        loss = torch.nn.functional.mse_loss(self.layers(batch), batch.sum(1, keepdim=True))
        self.losses.append(loss.item())
        return loss

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=0.02)


lightning.seed_everything(0)
model, per_node = Model(), int(os.environ.get("LOCAL_WORLD_SIZE", 1))
trainer = lightning.Trainer(
    strategy="ddp",
    devices=per_node,
    num_nodes=int(os.environ.get("WORLD_SIZE", 1)) // per_node,
    max_steps=50,
    logger=False,
    enable_progress_bar=False,
)
trainer.fit(model, torch.utils.data.DataLoader(torch.randn(4096, 16), batch_size=64))

weights = sum(each.sum().item() for each in model.parameters())
print(  # In one write, so that the ranks' lines do not mix.
    f"rank {trainer.global_rank} of {trainer.world_size} on {socket.gethostname()}: "
    f"loss {model.losses[0]:.3f} -> {model.losses[-1]:.3f}, weights {weights:.6f}\n",
    end="",
)

# Free the process group before Python exits, as torch_ddp.py does.
del trainer, model
gc.collect()
torch.distributed.destroy_process_group()
