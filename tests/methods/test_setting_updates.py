"""The methods for mismatched classes and for generalization, against plain loops."""

import math
from copy import deepcopy
from itertools import combinations

import pytest
import torch
import torch.nn.functional as F
from torch.utils.data import DataLoader

from lightning_da import PADA, UAN, AdversarialAugmentation, GroupDRO, MixStyle, MultiCORAL, MultiDANN, OVANet, RandConv
from lightning_da.core.inputs import size_networks
from lightning_da.core.randomness import seeded
from lightning_da.errors import UsageError
from tests.methods.needs import backbone_for, blobs_for, loader_for
from tests.methods.reference import STEPS, Loop, assert_matches_loop, bce, ramp
from tests.toys import assert_same_state, blob_data, small, trainer


def entropies(logits):
    return torch.distributions.Categorical(logits=logits).entropy()


@pytest.mark.parametrize("normalize", [True, False])
def test_pada(normalize):
    state = {"weights": torch.ones(3), "seen": []}

    def iteration(loop, model, step, x_s, y_s, x_t):
        f_s, f_t, c = model.encoder(x_s), model.encoder(x_t), state["weights"]
        source = F.cross_entropy(model.head(f_s), y_s, weight=c)
        w_s = c[y_s] / c[y_s].mean() if normalize else c[y_s]
        source_term = (w_s * F.softplus(-model.discriminator(f_s)).flatten()).mean()
        domain = (source_term + w_s.mean() * F.softplus(model.discriminator(f_t)).mean()) / 2
        state["seen"].append((model.head(f_t).detach() / 0.1).softmax(1))
        loop.step(
            (model.encoder, source - ramp(loop.progress) * domain), (model.head, source), (model.discriminator, domain)
        )
        if step % 2:
            mean = torch.cat(state["seen"]).mean(0)
            state.update(weights=mean / mean.max(), seen=[])
            model.weights = state["weights"]

    assert_matches_loop(
        PADA, iteration, discriminator="fc8 relu", renewals=2, normalize_domain_loss=normalize, atol=1e-5
    )


def test_uan():
    def weights(scores):
        spread = (scores - scores.min()) / (scores.max() - scores.min())
        return (spread / spread.mean()).detach()

    def iteration(loop, model, step, x_s, y_s, x_t):
        f_s, f_t = model.encoder(x_s), model.encoder(x_t)
        d_s, d_t = model.weigher(f_s), model.weigher(f_t)
        w_s = weights(entropies(model.head(f_s) / 10) / math.log(3) - d_s.sigmoid())
        w_t = weights(d_t.sigmoid() - entropies(model.head(f_t)) / math.log(3))
        domain = (w_s * F.softplus(-model.discriminator(f_s))).mean() + (
            w_t * F.softplus(model.discriminator(f_t))
        ).mean()
        source = F.cross_entropy(model.head(f_s), y_s)
        loop.step(
            (model.encoder, source - ramp(loop.progress) * domain),
            (model.head, source),
            (model.discriminator, domain),
            (model.weigher, 2 * bce(d_s, d_t)),
        )

    assert_matches_loop(UAN, iteration, discriminator="fc8 relu", atol=1e-5)


def test_ovanet():
    def iteration(loop, model, step, x_s, y_s, x_t):
        model.open_head.weight.data /= model.open_head.weight.data.norm(dim=1, keepdim=True)
        f_s, f_t = model.encoder(x_s), model.encoder(x_t)
        p_s, p_t = (model.open_head(f).view(-1, 2, 3).softmax(1) for f in (f_s, f_t))
        positive = torch.stack([-p[1, y].log() for p, y in zip(p_s, y_s, strict=True)]).mean()
        negative = torch.stack([max(-p[0, k].log() for k in range(3) if k != y) for p, y in zip(p_s, y_s, strict=True)])
        loss = (
            F.cross_entropy(model.head(f_s), y_s)
            + (positive + negative.mean()) / 2
            - 0.1 * (p_t * p_t.log()).sum(1).mean()
        )
        loop.step((model.encoder, loss), (model.head, loss), (model.open_head, loss))

    assert_matches_loop(OVANet, iteration)


def assert_matches_source_loop(method, iteration, **options):
    """`iteration(loop, model, step, x, y)`, where a sample's source is the parity of its row."""
    model = method(backbone=backbone_for(method), num_classes=3, bottleneck="fc8", head="", lr=0.1, **options)
    batches = [(x, y, x) for x, y in (blobs_for(method, 10, seed=step).tensors for step in range(STEPS))]
    size_networks(model, tuple(batches[0][0].shape[1:]))
    twin = deepcopy(model)
    trainer(max_epochs=1).fit(model, loader_for(method, batches))
    loop = Loop(twin)
    for step, (x, y, _) in enumerate(batches):
        loop.progress = step / STEPS
        with seeded(twin.updater.seed, 0, step):
            iteration(loop, twin, step, x, y)
    assert_same_state(dict(model.named_parameters()), dict(twin.named_parameters()), rtol=1e-4, atol=1e-5)


def descend(loop, model, loss):
    loop.step((model.encoder, loss), (model.head, loss))


def test_multi_dann():
    def iteration(loop, model, step, x, y):
        f = model.encoder(x)
        source, domain = (
            F.cross_entropy(model.head(f), y),
            F.cross_entropy(model.discriminator(f), torch.arange(10) % 2),
        )
        loop.step(
            (model.encoder, source - ramp(loop.progress) * domain), (model.head, source), (model.discriminator, domain)
        )

    assert_matches_source_loop(MultiDANN, iteration, num_domains=2)


def test_multi_coral_leaves_out_a_source_that_the_batch_lacks():
    def iteration(loop, model, step, x, y):
        f = model.encoder(x)
        ((a, b),) = combinations([f[::2], f[1::2]], 2)
        distance = (a.mean(0) - b.mean(0)).square().mean() + (a.T.cov() - b.T.cov()).square().mean()
        descend(loop, model, F.cross_entropy(model.head(f), y) + 5 * distance)

    assert_matches_source_loop(MultiCORAL, iteration, num_domains=3, coral_weight=5)


def test_group_dro():
    shares = torch.ones(2)

    def iteration(loop, model, step, x, y):
        by_domain = torch.stack([F.cross_entropy(model.head(model.encoder(x[n::2])), y[n::2]) for n in range(2)])
        shares.mul_((3 * by_domain.detach()).exp()).div_(shares.sum())
        descend(loop, model, (shares * by_domain).sum())

    assert_matches_source_loop(GroupDRO, iteration, num_domains=2, step_size=3)


def test_mixstyle():
    def iteration(loop, model, step, x, y):
        maps = model.encoder.backbone[0](x)
        if torch.rand(()) < 0.8:
            partners, own = torch.randperm(10), torch.distributions.Beta(0.1, 0.1).sample((10,)).view(10, 1, 1, 1)
            mean, std = (
                maps.mean((2, 3), keepdim=True).detach(),
                (maps.var((2, 3), keepdim=True) + 1e-6).sqrt().detach(),
            )
            maps = (
                (maps - mean) / std * (own * std + (1 - own) * std[partners]) + own * mean + (1 - own) * mean[partners]
            )
        descend(loop, model, F.cross_entropy(model.head(model.encoder.bottleneck(model.encoder.backbone[1:](maps))), y))

    assert_matches_source_loop(MixStyle, iteration, probability=0.8)


def test_randconv():
    def view(x):
        side, share = (1, 3)[torch.randint(2, ())], torch.rand(())
        return share * F.conv2d(x, torch.randn(1, 1, side, side) / side, padding="same") + (1 - share) * x

    def iteration(loop, model, step, x, y):
        p = torch.stack([model.head(model.encoder(view(x))).softmax(1) for _ in range(3)])
        descend(loop, model, F.nll_loss(p[0].log(), y) + 10 * (p * (p / p.mean(0)).log()).sum(2).mean())

    assert_matches_source_loop(RandConv, iteration, kernel_sizes=[1, 3])


def authors_step(logits, label, penalty, hard, batch):
    return 0.5 * torch.autograd.grad(F.cross_entropy(logits, label) - penalty, hard)[0]


def fixed_length_step(logits, label, penalty, hard, batch):
    p = logits.softmax(0)[label]
    (gradient,) = torch.autograd.grad(((1 - p) / p).log() - penalty, hard)
    return 0.05 * batch.norm() / len(batch) ** 0.5 * gradient / gradient.norm()


@pytest.mark.parametrize(
    ("ascend", "size"), [(authors_step, {"ascent_rate": 0.5}), (fixed_length_step, {"step_length": 0.05})]
)
def test_adversarial_augmentation(ascend, size):
    pool = []

    def iteration(loop, model, step, x, y):
        if pool:
            drawn = [pool[int(share * len(pool))] for share in torch.rand(10)]
            x, y = (
                torch.cat([own, torch.stack(more)]) for own, more in zip((x, y), zip(*drawn, strict=True), strict=True)
            )
        descend(loop, model, F.cross_entropy(model.head(model.encoder(x)), y))
        chosen = x[:: len(x) // 10]
        for start, label in zip(chosen, y[:: len(x) // 10], strict=True) if step % 2 == 0 else ():
            hard = start
            for _ in range(3):
                f = model.encoder(hard := hard.detach().requires_grad_())
                penalty = 2 * (f - model.encoder(start).detach()).square().mean()
                hard = hard + ascend(model.head(f), label, penalty, hard, chosen)
            pool.append((hard.detach(), label))

    options = {"interval": 2, "ascent_steps": 3, "distance_weight": 2, **size}
    assert_matches_source_loop(AdversarialAugmentation, iteration, **options)


@pytest.mark.parametrize(("size", "change"), [({"step_length": 0.01}, 0.03), ({"ascent_rate": 1.0}, 0.0)])
def test_only_steps_of_a_fixed_length_move_samples_that_are_learnt(size, change):
    head = torch.nn.Linear(2, 2, bias=False)
    head.weight.data = 100 * torch.eye(2)
    model = AdversarialAugmentation(
        backbone=torch.nn.Identity(), bottleneck="", head=head, num_features=2, num_classes=2, ascent_steps=3, **size
    )
    runner = trainer(max_steps=1)
    runner.fit(model, DataLoader([(torch.eye(2), torch.arange(2), torch.eye(2))], batch_size=None))
    moved = (model.pool_x[:2] - torch.eye(2)).norm(dim=1)
    assert moved.tolist() == pytest.approx([change] * 2, abs=1e-4)
    assert runner.callback_metrics["train/input_change"] == pytest.approx(change, abs=1e-4)


def test_adversarial_augmentation_takes_one_size_of_step():
    with pytest.raises(UsageError, match="only one"):
        small(AdversarialAugmentation, step_length=0.01, ascent_rate=0.1)


@pytest.mark.parametrize("method", [MultiDANN, MultiCORAL, GroupDRO])
def test_one_source_is_not_enough(method):
    with pytest.raises(UsageError, match="several sources"):
        trainer(max_steps=1).fit(small(method), blob_data())
