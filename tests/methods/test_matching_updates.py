"""The methods that add one penalty, against plain loops."""

import pytest
import torch
import torch.nn.functional as F

from lightning_da import AFN, CMMD, CORAL, DAN, DANN, DDC, JAN, MCC, WDAN, SourceOnly
from tests.methods.reference import assert_matches_loop, bce, kernel_by_pairs, mean_entropy, ramp


def distance(kernel, a, g):
    return a @ kernel[:9, :9] @ a + g @ kernel[9:, 9:] @ g - 2 * a @ kernel[:9, 9:] @ g


EVEN_S, EVEN_T = torch.full((9,), 1 / 9), torch.full((7,), 1 / 7)


def ddc(f, z, y, ramp):
    return 0.25 * distance(f @ f.T, EVEN_S, EVEN_T)


def dan(f, z, y, ramp):
    return ramp * (distance(kernel_by_pairs(f), EVEN_S, EVEN_T) + distance(kernel_by_pairs(z), EVEN_S, EVEN_T))


def unramped_dan(f, z, y, ramp):
    return distance(kernel_by_pairs(f), EVEN_S, EVEN_T)


def jan(f, z, y, ramp):
    p = z.softmax(1)
    kernel = kernel_by_pairs(f) * torch.exp(-(p[:, None] - p).square().sum(-1) / 1.68) * (1 - torch.eye(16))
    return kernel[:9, :9].sum() / 72 + kernel[9:, 9:].sum() / 42 - 2 * kernel[:9, 9:].mean()


def cmmd(f, z, y, ramp):
    guess, kernel = z[9:].argmax(1), kernel_by_pairs(f)
    terms = [distance(kernel, (y == c) / (y == c).sum(), (guess == c) / (guess == c).sum()) for c in guess.unique()]
    return 0.5 * ramp * sum(terms) / len(terms)


def coral(f, z, y, ramp):
    s, t = z[:9] - z[:9].mean(0), z[9:] - z[9:].mean(0)
    return (s.T @ s / 8 - t.T @ t / 6).square().sum() / (4 * 3**2)


def mcc(f, z, y, ramp):
    p = (z[9:] / 2.5).softmax(1)
    weights = (1 + torch.exp((p * p.log()).sum(1))).detach()
    confusion = p.T @ torch.diag(weights / weights.mean()) @ p
    confusion = confusion / confusion.sum(1, keepdim=True)
    return (confusion.sum() - confusion.trace()) / 3


def afn(f, z, y, ramp):
    return 0.05 * sum(F.mse_loss(part.norm(dim=1), part.norm(dim=1).detach() + 1) for part in (f[:9], f[9:]))


def adding(penalty):
    def iteration(loop, m, step, x_s, y_s, x_t):
        f = m.encoder(torch.cat([x_s, x_t]))
        z = m.head(f)
        loss = F.cross_entropy(z[:9], y_s) + penalty(f, z, y_s, ramp(loop.progress))
        loop.step((m.encoder, loss), (m.head, loss))

    return iteration


@pytest.mark.parametrize(
    ("method", "penalty", "options"),
    [
        (DDC, ddc, {}),
        (DAN, dan, {"match_logits": True}),
        (DAN, unramped_dan, {"ramp_up": False}),
        (JAN, jan, {}),
        (CMMD, cmmd, {}),
        (CORAL, coral, {}),
        (MCC, mcc, {}),
        (AFN, afn, {}),
        (SourceOnly, mcc, {"target_losses": {"mcc": 1.0}}),
    ],
)
def test_one_penalty(method, penalty, options):
    assert_matches_loop(method, adding(penalty), **options)


def test_wdan():
    alpha, labels, guesses = torch.ones(3), [], []

    def penalty(f, z, y, ramp):
        guess = z[9:].argmax(1)
        loss = 0.4 * ramp * distance(kernel_by_pairs(f), alpha[y] / alpha[y].sum(), EVEN_T)
        labels.append(y), guesses.append(guess)
        if len(guesses) == 2:
            source, target = (torch.cat(seen).bincount(minlength=3) + 1 for seen in (labels, guesses))
            alpha[:] = (target / target.sum()) / (source / source.sum())
            guesses.clear()
        return loss + 0.2 * F.cross_entropy(z[9:], guess)

    assert_matches_loop(WDAN, adding(penalty), ignore=("alpha", "counts"), recount_samples=10, pseudo_label_weight=0.2)


def test_a_target_loss_joins_another_methods_update():
    def iteration(loop, m, step, x_s, y_s, x_t):
        f = m.encoder(torch.cat([x_s, x_t]))
        fit = F.cross_entropy(m.head(f[:9]), y_s) + 0.3 * mean_entropy(m.head(f[9:]))
        domain = bce(m.discriminator(f[:9]), m.discriminator(f[9:]))
        loop.step((m.encoder, fit - ramp(loop.progress) * domain), (m.head, fit), (m.discriminator, domain))

    assert_matches_loop(DANN, iteration, bottleneck="fc8 bn", discriminator="fc8 relu", target_losses={"entropy": 0.3})
