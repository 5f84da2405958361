"""Runs a method beside a plain PyTorch loop that starts from the same weights."""

import math
from copy import deepcopy

import torch
import torch.nn.functional as F
from torch.utils.data import DataLoader

from lightning_da.core.randomness import seeded
from tests.toys import assert_same_state, blobs, plain_backbone, trainer

STEPS = 4


def ramp(progress):
    return 2 / (1 + math.exp(-10 * progress)) - 1


def bce(source_logits, target_logits, source_weights=1.0):
    source = F.binary_cross_entropy_with_logits(source_logits, torch.ones_like(source_logits), reduction="none")
    target = F.binary_cross_entropy_with_logits(target_logits, torch.zeros_like(target_logits))
    return ((source_weights * source).mean() + target) / 2


def mean_entropy(logits):
    return torch.distributions.Categorical(logits=logits).entropy().mean()


def kernel_by_pairs(rows):
    distances = (rows[:, None] - rows).square().sum(-1)
    bandwidth = distances.detach().sum() / (len(rows) ** 2 - len(rows))
    return sum(torch.exp(-distances / (2**r * bandwidth)) for r in range(-2, 3))


class Loop:
    """One stock optimizer per network, and explicit gradients in place of reversal layers."""

    def __init__(self, model):
        self.model, self.optimizers, self.progress, self.scales = model, {}, 0.0, {}

    def step(self, *pairs):
        """Move each network down its own loss. All gradients are taken before any network moves."""
        gradients = [torch.autograd.grad(loss, list(net.parameters()), retain_graph=True) for net, loss in pairs]
        for (network, _), own in zip(pairs, gradients, strict=True):
            if network not in self.optimizers:
                self.optimizers[network] = torch.optim.SGD(
                    network.parameters(), 1, 0.9, weight_decay=5e-4, nesterov=True
                )
            for parameter, gradient in zip(network.parameters(), own, strict=True):
                parameter.grad = gradient
            self.optimizers[network].param_groups[0]["lr"] = (
                0.1 * self.scales.get(network, 1) * (1 + 10 * self.progress) ** -0.75
            )
            self.optimizers[network].step()


def assert_matches_loop(method, iteration, progress=lambda step: step / STEPS, ignore=(), atol=2e-6, **options):
    """`iteration(loop, model, step, x_s, y_s, x_t)` is one iteration as the paper states it."""
    model = method(
        **{"backbone": plain_backbone(), "num_classes": 3, "bottleneck": "fc8", "head": "", "lr": 0.1, **options}
    )
    twin = deepcopy(model)
    batches = [(*blobs(9, seed=step).tensors, blobs(7, shift=0.5, seed=9 + step).tensors[0]) for step in range(STEPS)]
    trainer(max_epochs=1).fit(model, DataLoader(batches, batch_size=None))
    loop = Loop(twin)
    for step, batch in enumerate(batches):
        loop.progress = progress(step)
        # The same random numbers, for a loop that draws them in the same order.
        with seeded(twin.updater.seed, 0, step):
            iteration(loop, twin, step, *batch)
    ours, theirs = ({k: v for k, v in m.state_dict().items() if not k.startswith(ignore)} for m in (model, twin))
    assert_same_state(ours, theirs, rtol=1e-4, atol=atol)
