"""Runs examples/finetune.c, and the same training in PyTorch."""

import re
import subprocess
from pathlib import Path

import torch
from program import FINETUNE

TEXT = Path(__file__).with_name("ferry.txt")
# For the small models.
TOKENS = [i * i % 101 for i in range(50)]
LENGTH = 11
STARTS = [0, 11, 22, 33, 38]  # the last sequence ends with the text


def finetune(*arguments, **settings):
    return subprocess.run([FINETUNE, *map(str, arguments)], capture_output=True, text=True, **settings)


def losses_of(done):
    assert done.returncode == 0, done.stderr
    return [float(loss) for loss in re.findall(r"^step \d+ of \d+: loss ([^,]+),", done.stdout, re.MULTILINE)]


def loss_on(model, batch):
    logits = model(batch[:, :-1], use_cache=False).logits
    return torch.nn.functional.cross_entropy(logits.flatten(0, 1), batch[:, 1:].flatten())


def train(model, batches, **settings):
    optimiser = torch.optim.AdamW(model.train().parameters(), fused=True, **settings)
    losses = []
    for batch in batches:
        loss = loss_on(model, batch)
        loss.backward()
        optimiser.step()
        optimiser.zero_grad()
        losses.append(loss.item())
    return losses
