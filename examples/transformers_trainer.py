"""The Trainer of Hugging Face Transformers, with a tiny GPT-2 that learns to count. It downloads nothing.

cluster-setup run --env train --send examples/transformers_trainer.py -- python transformers_trainer.py

The environment needs the packages `transformers` and `accelerate`.
"""

import socket

import torch
import torch.distributed.nn  # See torch_ddp.py.
from transformers import GPT2Config, GPT2LMHeadModel, Trainer, TrainingArguments, set_seed

set_seed(0)
model = GPT2LMHeadModel(GPT2Config(vocab_size=32, n_positions=8, n_embd=32, n_layer=1, n_head=2))
sequences = ((start + torch.arange(8)) % 32 for start in range(1024))
arguments = TrainingArguments(
    "checkpoints",
    max_steps=60,
    learning_rate=0.01,
    logging_steps=5,
    use_cpu=not torch.cuda.is_available(),
    disable_tqdm=True,
    report_to="none",
)
trainer = Trainer(model, arguments, train_dataset=[{"input_ids": each, "labels": each} for each in sequences])
trainer.train()

losses = [entry["loss"] for entry in trainer.state.log_history if "loss" in entry]
weights = sum(each.sum().item() for each in model.parameters())
print(  # In one write, so that the ranks' lines do not mix.
    f"rank {arguments.process_index} of {arguments.world_size} on {socket.gethostname()}: "
    f"loss {losses[0]:.3f} -> {losses[-1]:.3f}, weights {weights:.6f}\n",
    end="",
)

# Free the process group before Python exits, as torch_ddp.py does.
accelerator = trainer.accelerator
del trainer
accelerator.free_memory()
accelerator.end_training()
