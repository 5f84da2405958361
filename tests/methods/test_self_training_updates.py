"""The methods that learn from their own predictions, against their papers' steps written out."""

import math
from copy import deepcopy

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from scipy.optimize import linear_sum_assignment

from lightning_da import DAREGRAM, MIC, AdaMatch, DeepJDOT, FixMatch, SourceOnly, terms
from lightning_da.views import Views
from tests.methods.reference import STEPS, assert_matches_loop, bce, ramp


def weak(x):
    return 0.9 * x


def strong(x):
    return x + 0.5 * x.roll(1, dims=1)


VIEWS = Views(weak, strong)


def logits_of(model, x):
    return model.head(model.encoder(x))


@torch.no_grad()
def follow(average, networks, decay):
    current = [parameter for network in networks for parameter in network.parameters()]
    for old, new in zip(average, current, strict=True):
        old.copy_(decay * old + (1 - decay) * new)


def descend_and_average(loop, m, step, loss):
    loop.step((m.encoder, loss), (m.head, loss))
    average = [*m.average_encoder.parameters(), *m.average_head.parameters()]
    follow(average, (m.encoder, m.head), min(0.25, (step + 1) / (step + 10)))


def kept_loss(logits, labels, is_kept):
    return F.cross_entropy(logits[is_kept], labels[is_kept], reduction="sum") / len(logits)


def test_fixmatch():
    kept = []

    def iteration(loop, m, step, x_s, y_s, x_t):
        confidence, labels = logits_of(m, weak(x_t)).softmax(1).max(1)
        kept.extend((confidence >= 0.4).tolist())
        target = kept_loss(logits_of(m, strong(x_t)), labels, confidence >= 0.4)
        descend_and_average(loop, m, step, F.cross_entropy(logits_of(m, weak(x_s)), y_s) + 2 * target)

    assert_matches_loop(FixMatch, iteration, views=VIEWS, threshold=0.4, target_weight=2.0, average_decay=0.25)
    assert set(kept) == {False, True}


def test_adamatch():
    source_shares = [torch.full((3,), 1 / 3)]
    target_shares = [torch.full((3,), 1 / 3)]
    kept = []

    def iteration(loop, m, step, x_s, y_s, x_t):
        p_s = logits_of(m, weak(x_s)).softmax(1).detach()
        p_t = logits_of(m, weak(x_t)).softmax(1).detach()
        source_shares.append(p_s.mean(0))
        target_shares.append(p_t.mean(0))
        q = p_t * sum(source_shares[-2:]) / sum(target_shares[-2:])
        confidence, labels = (q / q.sum(1, keepdim=True)).max(1)
        is_kept = confidence >= 0.95 * p_s.amax(1).mean()
        kept.extend(is_kept.tolist())
        source = sum(F.cross_entropy(logits_of(m, view(x_s)), y_s) for view in (weak, strong)) / 2
        mu = 0.5 - math.cos(min(math.pi, 2 * math.pi * step / STEPS)) / 2
        descend_and_average(loop, m, step, source + mu * kept_loss(logits_of(m, strong(x_t)), labels, is_kept))

    options = {"threshold": 0.95, "history": 2, "average_decay": 0.25}
    assert_matches_loop(AdaMatch, iteration, ignore=("shares",), views=VIEWS, **options)
    assert set(kept) == {False, True}


def taught(teacher, m, step, decay, x):
    follow(teacher.parameters(), (m.encoder, m.head), min(1 - 1 / (step + 1), decay))
    return teacher(x).softmax(1).max(1)


def test_a_teacher_joins_a_method():
    def iteration(loop, m, step, x_s, y_s, x_t):
        confidence, labels = taught(m.terms[0].average.network, m, step, 0.6, weak(x_t))
        target = kept_loss(logits_of(m, strong(x_t)), labels, confidence >= 0.4)
        loss = F.cross_entropy(logits_of(m, x_s), y_s) + 2 * target
        loop.step((m.encoder, loss), (m.head, loss))

    teacher = terms.Teacher(weight=2.0, decay=0.6, threshold=0.4)
    assert_matches_loop(SourceOnly, iteration, ignore=("terms.0.steps",), views=VIEWS, terms=[teacher])


def confusion(logits):
    p = (logits / 2).softmax(1)
    weights = 1 + torch.exp((p * p.log()).sum(1)).detach()
    correlation = p.T @ torch.diag(len(p) * weights / weights.sum()) @ p
    correlation = correlation / correlation.sum(1, keepdim=True)
    return (correlation.sum() - correlation.trace()) / 3


@pytest.mark.parametrize("radius", [0.0, 0.5])
def test_mic(radius):
    def iteration(loop, m, step, x_s, y_s, x_t):
        x_masked = x_t * (torch.rand_like(x_t) >= 0.7)
        confidence, labels = taught(m.teacher.average.network, m, step, 0.6, x_t)

        def task_loss(model, weights):
            masked = (weights * F.cross_entropy(logits_of(model, x_masked), labels, reduction="none")).mean()
            source = F.cross_entropy(logits_of(model, x_s), y_s)
            return source + confusion(logits_of(model, x_t)) + ramp(loop.progress) * masked

        moved = deepcopy(m)
        weights = [*moved.encoder.parameters(), *moved.head.parameters()]
        gradients = torch.autograd.grad(task_loss(moved, confidence), weights)
        length = torch.cat([gradient.flatten() for gradient in gradients]).norm()
        for weight, gradient in zip(weights, gradients, strict=True):
            weight.data += radius * gradient / length

        def judged(x):
            f = moved.encoder(x)
            return m.discriminator(torch.einsum("nc,nd->ncd", moved.head(f).softmax(1).detach(), f).flatten(1))

        domain = bce(judged(x_s), judged(x_t))
        loss = task_loss(moved, 1.0 if radius else confidence) - ramp(loop.progress) * domain
        # The gradient at the moved weights, as that of a loss that is linear in the real ones.
        real = [*m.encoder.parameters(), *m.head.parameters()]
        gradients = torch.autograd.grad(loss, weights, retain_graph=True)
        linear = sum((gradient * weight).sum() for gradient, weight in zip(gradients, real, strict=True))
        loop.step((m.encoder, linear), (m.head, linear), (m.discriminator, domain))

    options = {"teacher_decay": 0.6, "sharpness_radius": radius, "discriminator": "fc8 relu"}
    assert_matches_loop(MIC, iteration, ignore=("teacher.steps",), **options)


def test_deepjdot():
    def iteration(loop, m, step, x_s, y_s, x_t):
        f_s = m.encoder(x_s)
        f_t = m.encoder(x_t)
        log_p = m.head(f_t).log_softmax(1)
        rows = [[0.2 * (f_s[i] - f_t[j]).square().sum() - 0.5 * log_p[j, y_s[i]] for j in range(7)] for i in range(9)]
        # Equal masses of 1/63 turn the transport into an assignment.
        costs = torch.stack([torch.stack(row) for row in rows]).repeat_interleave(7, 0).repeat_interleave(9, 1)
        transport = costs[linear_sum_assignment(costs.detach().numpy())].mean()
        loss = F.cross_entropy(m.head(f_s), y_s) + ramp(loop.progress) * transport
        loop.step((m.encoder, loss), (m.head, loss))

    assert_matches_loop(DeepJDOT, iteration, distance_weight=0.2, label_weight=0.5)


def test_daregram():
    def iteration(loop, m, step, x_s, y_s, x_t):
        decompositions = []
        for x in (x_s[:7], x_t):
            design = torch.cat([torch.ones(7, 1), m.encoder(x)], dim=1).double()
            values, vectors = torch.linalg.eigh(design.T @ design)
            decompositions.append((design.T @ design, values.flip(0), vectors.flip(1)))
        shares = [(values.cumsum(0) / values.sum()).detach().numpy() for _, values, _ in decompositions]
        k = max(max(np.flatnonzero(share <= 0.99), default=1) for share in shares)
        inverses = [
            torch.linalg.pinv(gram, rtol=1.0001 * (values[k] / values[0]).item()) for gram, values, _ in decompositions
        ]
        angle = sum(abs(1 - a @ b / a.norm() / b.norm()) for a, b in zip(*(g.T for g in inverses), strict=True)) / 5
        scale = (decompositions[0][1][:k] - decompositions[1][1][:k]).norm() / k
        loss = F.cross_entropy(logits_of(m, x_s), y_s) + (0.5 * angle + 0.1 * scale).float()
        loop.step((m.encoder, loss), (m.head, loss))

    options = {"angle_weight": 0.5, "scale_weight": 0.1, "eigenvalue_share": 0.99}
    assert_matches_loop(DAREGRAM, iteration, atol=2e-5, task="multiclass", bottleneck="fc4", **options)
