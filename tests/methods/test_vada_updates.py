"""VADA and its descendants against plain loops."""

import pytest
import torch
import torch.nn.functional as F
from torch import nn

from lightning_da import DIRTT, VADA, CoDA, SourceOnly
from tests.methods.reference import assert_matches_loop, bce, mean_entropy
from tests.toys import blob_data, plain_backbone, small, trainer

OPTIONS = {"discriminator": "fc8 relu", "domain_weight": 0.3, "target_weight": 0.2, "radius": 2.0, "atol": 2e-4}


def kl(teacher, student):
    p = teacher.softmax(1).detach()
    return (p * (p.log() - student.log_softmax(1))).sum(1).mean()


def vat(network, x, radius=2.0):
    probe = (radius / 35 * F.normalize(torch.randn_like(x))).requires_grad_()
    (gradient,) = torch.autograd.grad(kl(network(x), network(x + probe)), probe)
    return kl(network(x), network(x + radius * F.normalize(gradient, eps=1e-30)))


def cluster(network, x_t):
    return 0.2 * (vat(network, x_t) + mean_entropy(network(x_t)))


def vada_loss(loop, encoder, head, discriminator, x_s, y_s, x_t):
    network = nn.Sequential(encoder, head)
    loop.step((discriminator, bce(discriminator(encoder(x_s)), discriminator(encoder(x_t)))))
    confusion = bce(discriminator(encoder(x_t)), discriminator(encoder(x_s)))
    return F.cross_entropy(network(x_s), y_s) + 0.3 * confusion + cluster(network, x_t) + vat(network, x_s)


def descend(loop, m, step, loss):
    loop.step((m.encoder, loss), (m.head, loss))
    decay = (1 + step) / (10 + step)
    for average, live in ((m.average_encoder, m.encoder), (m.average_head, m.head)):
        for old, new in zip(average.parameters(), live.parameters(), strict=True):
            old.data = decay * old.data + (1 - decay) * new.data


def test_vada():
    def iteration(loop, m, step, *batch):
        descend(loop, m, step, vada_loss(loop, m.encoder, m.head, m.discriminators[0], *batch))

    assert_matches_loop(VADA, iteration, **OPTIONS)


@pytest.mark.parametrize("decay_stage_two", [False, True])
def test_dirtt(decay_stage_two):
    def iteration(loop, m, step, x_s, y_s, x_t):
        if step == 0:
            return descend(loop, m, step, vada_loss(loop, m.encoder, m.head, m.discriminators[0], x_s, y_s, x_t))
        for optimizer in () if decay_stage_two else loop.optimizers.values():
            optimizer.param_groups[0]["weight_decay"] = 0.0
        if step in (1, 3):
            m.teacher_encoder.load_state_dict(m.average_encoder.state_dict())
            m.teacher_head.load_state_dict(m.average_head.state_dict())
        student = nn.Sequential(m.encoder, m.head)
        return descend(
            loop, m, step, cluster(student, x_t) + 0.5 * kl(m.teacher_head(m.teacher_encoder(x_t)), student(x_t))
        )

    stages = {
        "pretrain_fraction": 0.25,
        "teacher_weight": 0.5,
        "teacher_renewals": 2,
        "decay_stage_two": decay_stage_two,
    }
    assert_matches_loop(DIRTT, iteration, lambda step: max(step - 1, 0) / 3, **stages, **OPTIONS)


@pytest.mark.parametrize("decay_stage_two", [False, True])
def test_only_weight_decay_shrinks_the_weights_in_a_stage_two_without_a_loss(decay_stage_two):
    options = {"pretrain_fraction": 0.0, "target_weight": 0.0, "teacher_weight": 0.0, "optimizer": "adam"}
    model = small(DIRTT, backbone=plain_backbone(), decay_stage_two=decay_stage_two, **options)
    before = model.encoder.backbone[0].weight.norm().item()
    trainer(max_steps=3).fit(model, blob_data())
    assert (model.encoder.backbone[0].weight.norm().item() < before) == decay_stage_two


def test_coda():
    def iteration(loop, m, step, x_s, y_s, x_t):
        loss = sum(vada_loss(loop, m.encoder[n], m.head[n], m.discriminators[n], x_s, y_s, x_t) for n in range(2))
        p, q = (m.head[n](m.encoder[n](x_t)).softmax(1) for n in range(2))
        diversity = (m.encoder[0](x_s).mean(0) - m.encoder[1](x_s).mean(0)).square().sum()
        descend(loop, m, step, loss + 0.1 * (p - q).abs().sum(1).mean() - 0.05 * diversity.clamp(max=10))

    assert_matches_loop(CoDA, iteration, diversity_weight=0.05, **OPTIONS)


def test_vat_as_a_target_loss():
    def iteration(loop, m, step, x_s, y_s, x_t):
        network, radius = nn.Sequential(m.encoder, m.head), x_t.square().sum(1).mean().sqrt() / 10
        loss = F.cross_entropy(network(x_s), y_s) + 20 * vat(network, x_t, radius)
        loop.step((m.encoder, loss), (m.head, loss))

    assert_matches_loop(SourceOnly, iteration, target_losses={"vat": 20.0}, atol=2e-4)


def test_codas_twins_differ_and_their_averages_predict_together():
    model, x = small(CoDA, backbone=plain_backbone()), torch.randn(4, 6)
    assert not torch.equal(*(encoder.backbone[0].weight for encoder in model.encoder))
    trainer(max_steps=3).fit(model, blob_data())
    twins = zip(model.eval().average_encoder.network, model.average_head.network, strict=True)
    torch.testing.assert_close(model(x).exp(), sum(head(encoder(x)).softmax(1) for encoder, head in twins) / 2)


@pytest.mark.parametrize("method", [VADA, CoDA])
def test_only_clean_passes_move_the_running_statistics(method):
    model = small(method)
    trainer(max_steps=3).fit(model, blob_data())
    # One of the source and one of the target in each step.
    assert {int(count) for name, count in model.encoder.named_buffers() if name.endswith("tracked")} == {6}
