"""Each method's iterations against a plain loop written from its paper."""

from itertools import combinations

import pytest
import torch
import torch.nn.functional as F

from lightning_da import DANN, DSAN, IWAN, MCD, SourceOnly
from tests.methods.reference import assert_matches_loop, bce, kernel_by_pairs, mean_entropy, ramp
from tests.toys import assert_same_state, blob_data, plain_backbone, small, trainer


def test_source_only():
    def iteration(loop, m, step, x_s, y_s, x_t):
        loss = F.cross_entropy(m.head(m.encoder(x_s)), y_s)
        loop.step((m.encoder, loss), (m.head, loss))

    assert_matches_loop(SourceOnly, iteration, bottleneck="fc8 bn relu")


def test_dann():
    def iteration(loop, m, step, x_s, y_s, x_t):
        features = m.encoder(torch.cat([x_s, x_t]))
        source = F.cross_entropy(m.head(features[:9]), y_s)
        domain = 0.7 * bce(m.discriminator(features[:9]), m.discriminator(features[9:]))
        loop.step((m.encoder, source - ramp(loop.progress) * domain), (m.head, source), (m.discriminator, domain))

    assert_matches_loop(DANN, iteration, bottleneck="fc8 bn relu", discriminator="fc8 relu", domain_weight=0.7)


def test_dsan():
    def iteration(loop, m, step, x_s, y_s, x_t):
        f_s, f_t = m.encoder(x_s), m.encoder(x_t)
        p_t, kernel = m.head(f_t).softmax(1).detach(), kernel_by_pairs(torch.cat([f_s, f_t]))
        per_class = []
        for c in set(y_s.tolist()) & set(p_t.argmax(1).tolist()):
            a, g = (y_s == c) / (y_s == c).sum(), p_t[:, c] / p_t[:, c].sum()
            per_class.append(a @ kernel[:9, :9] @ a + g @ kernel[9:, 9:] @ g - 2 * a @ kernel[:9, 9:] @ g)
        loss = F.cross_entropy(m.head(f_s), y_s) + 0.5 * ramp(loop.progress) * sum(per_class) / len(per_class)
        loop.step((m.encoder, loss), (m.head, loss))

    assert_matches_loop(DSAN, iteration)


@pytest.mark.parametrize(
    ("heads", "balance", "batch_norm"), [(2, 0.0, None), (3, 0.1, None), (2, 0.0, "separate"), (2, 0.1, "joint")]
)
def test_mcd(heads, balance, batch_norm):
    def iteration(loop, m, step, x_s, y_s, x_t):
        def losses():
            """Every pass afresh, as in the authors' code."""
            joint = batch_norm == "joint"
            f_s, f_t = m.encoder(torch.cat([x_s, x_t])).split([9, 7]) if joint else (m.encoder(x_s), m.encoder(x_t))
            p_t = [head(f_t).softmax(1) for head in m.head]
            fit = sum(F.cross_entropy(head(f_s), y_s) for head in m.head)
            fit = fit - balance * sum(p.mean(0).log().mean() for p in p_t)
            return fit, 2.0 * sum((p - q).abs().mean() for p, q in combinations(p_t, 2)) / (heads - 1)

        fit, _ = losses()
        loop.step((m.encoder, fit), (m.head, fit))
        fit, discrepancy = losses()
        loop.step((m.head, fit - discrepancy))
        for _ in range(4):
            loop.step((m.encoder, losses()[1]))

    # The skipped passes would also have moved the running statistics.
    statistics = ("source_statistics", "encoder.bottleneck.1.running", "encoder.bottleneck.1.num_batches")
    options = {"num_classifiers": heads, "balance_weight": balance, "discrepancy_weight": 2.0, "batch_norm": batch_norm}
    assert_matches_loop(MCD, iteration, ignore=statistics, bottleneck="fc8 bn" if batch_norm else "fc8", **options)


@pytest.mark.parametrize(("batch_norm", "forward", "backward"), [("separate", 6, 5), ("joint", 5, 5)])
def test_mcd_makes_no_redundant_pass(batch_norm, forward, backward):
    model, passes = small(MCD, backbone=plain_backbone(), batch_norm=batch_norm), []

    def count(module, inputs, output):
        if module.training:
            passes.append("forward")
            output.register_hook(lambda gradient: passes.append("backward"))

    model.encoder.backbone.register_forward_hook(count)
    trainer(max_steps=1).fit(model, blob_data())
    assert (passes.count("forward"), passes.count("backward")) == (forward, backward)


def iwan_losses(m, f_s, f_t):
    weights = 1 - m.weigher(f_s).sigmoid().detach()
    return bce(m.weigher(f_s), m.weigher(f_t)), 2 * bce(m.adversary(f_s), m.adversary(f_t), weights / weights.mean())


IWAN_OPTIONS = {"discriminator": "fc8 relu", "domain_weight": 2.0, "reversal": 0.5, "entropy_weight": 0.3}


def test_iwan_with_two_encoders():
    def iteration(loop, m, step, x_s, y_s, x_t):
        if step == 0:
            loss = F.cross_entropy(m.head(m.encoder(x_s)), y_s)
            loop.step((m.encoder, loss), (m.head, loss))
            m.source_encoder.network.load_state_dict(m.encoder.state_dict())
            loop.optimizers.clear()
            m.source_encoder.eval(), m.head.eval()
            return
        f_s, f_t = m.source_encoder.network(x_s), m.encoder(torch.cat([x_s, x_t]))[9:]
        weigher, adversary = iwan_losses(m, f_s, f_t)
        encoder = ramp(loop.progress) * (0.3 * mean_entropy(m.head(f_t)) - 0.5 * adversary)
        loop.step((m.encoder, encoder), (m.weigher, weigher), (m.adversary, adversary))

    options = {"pretrain_fraction": 0.25, "bottleneck": "fc8 bn relu", **IWAN_OPTIONS}
    assert_matches_loop(IWAN, iteration, lambda step: max(step - 1, 0) / 3, ("mean_weights",), **options)


@pytest.mark.parametrize("weigher_weight", [1.0, 4.5])
def test_iwan_with_a_shared_encoder(weigher_weight):
    def iteration(loop, m, step, x_s, y_s, x_t):
        f_s, f_t = m.encoder(x_s), m.encoder(x_t)
        weigher, adversary = iwan_losses(m, f_s, f_t)
        fit = F.cross_entropy(m.head(f_s), y_s) + 0.3 * mean_entropy(m.head(f_t))
        encoder = fit - 0.5 * ramp(loop.progress) * adversary
        loop.step((m.encoder, encoder), (m.head, fit), (m.weigher, weigher_weight * weigher), (m.adversary, adversary))

    options = {"shared_encoder": True, "weigher_weight": weigher_weight, **IWAN_OPTIONS}
    assert_matches_loop(IWAN, iteration, ignore=("mean_weights",), **options)


def test_iwan_stage_two_leaves_the_source_model_as_pretraining_made_it():
    baseline, model = small(SourceOnly, bottleneck="fc16 bn relu"), small(IWAN, bottleneck="fc16 bn relu")
    x = blob_data().parts["source"][0].tensors[0]
    for each in (baseline, model):
        torch.manual_seed(0)
        each.eval()(x)
    trainer(max_steps=4).fit(baseline, blob_data())
    trainer(max_steps=8).fit(model, blob_data())
    assert_same_state(model.source_encoder.network, baseline.encoder)
    assert_same_state(model.head, baseline.head)
    assert not torch.equal(model.encoder.bottleneck[0].weight, baseline.encoder.bottleneck[0].weight)
