"""The methods with an adversary, against plain loops without reversal layers."""

import pytest
import torch
import torch.nn.functional as F

from lightning_da import ADDA, BCDM, CDAN, DSN, HDA, MADA, MDD, MSTN, SWD, WDGRL, ToAlign
from lightning_da.errors import UsageError
from tests.methods.reference import assert_matches_loop, bce, ramp
from tests.toys import small

SMALL = {"discriminator": "fc8 relu"}


def entropies(logits):
    return torch.distributions.Categorical(logits=logits).entropy()


def weighted_bce(d_s, d_t, w_s, w_t):
    source, target = -(w_s * d_s.sigmoid().log()).sum(), -(w_t * (1 - d_t.sigmoid()).log()).sum()
    return (source / w_s.sum().detach() + target / w_t.sum().detach()) / 2


def minimax(loop, m, fit, domain, adversary, strength=1.0):
    """The adversary descends `domain`; all that lies before it ascends that, scaled by the ramp."""
    model = fit - strength * ramp(loop.progress) * domain
    loop.step((m.encoder, model), (m.head, model), (adversary, domain))


@pytest.mark.parametrize("options", [{}, {"detach_weights": True}, {"entropy_conditioning": False, "random_width": 5}])
def test_cdan(options):
    def iteration(loop, m, step, x_s, y_s, x_t):
        f = m.encoder(torch.cat([x_s, x_t]))
        z = m.head(f)
        p, w = z.softmax(1).detach(), 1 + torch.exp(-entropies(z))
        u = torch.einsum("nc,nd->ncd", p, f).flatten(1)
        if "random_width" in options:
            u, w = (f @ m.combine.feature_projection) * (p @ m.combine.class_projection) / 5**0.5, torch.ones(16)
        d, w = m.discriminator(u), w.detach() if "detach_weights" in options else w
        minimax(loop, m, F.cross_entropy(z[:9], y_s), weighted_bce(d[:9], d[9:], w[:9], w[9:]), m.discriminator)

    assert_matches_loop(CDAN, iteration, **SMALL, **options)


def test_mada():
    def iteration(loop, m, step, x_s, y_s, x_t):
        f = m.encoder(torch.cat([x_s, x_t]))
        z, (first, _, last), domain = m.head(f), m.discriminators.layers, 0
        for c in range(3):
            hidden = (z.softmax(1)[:, c, None].detach() * f @ first.weight[c] + first.bias[c]).relu()
            d = hidden @ last.weight[c] + last.bias[c]
            domain = domain + 0.3 * bce(d[:9], d[9:])
        minimax(loop, m, F.cross_entropy(z[:9], y_s), domain, m.discriminators)

    assert_matches_loop(MADA, iteration, **SMALL)


def test_mstn():
    def iteration(loop, m, step, x_s, y_s, x_t):
        f_s, f_t, moved = m.encoder(x_s), m.encoder(x_t), []
        for old, f, y in zip(m.centroids, (f_s, f_t), (y_s, m.head(f_t).argmax(1)), strict=True):
            moved.append(0.7 * old + 0.3 * torch.stack([f[y == c].sum(0) / max((y == c).sum(), 1) for c in range(3)]))
        m.centroids = torch.stack(moved).detach()
        fit = F.cross_entropy(m.head(f_s), y_s) + ramp(loop.progress) * F.mse_loss(*moved)
        minimax(loop, m, fit, 0.2 * bce(m.discriminator(f_s), m.discriminator(f_t)), m.discriminator)

    assert_matches_loop(MSTN, iteration, **SMALL)


def test_mdd():
    def iteration(loop, m, step, x_s, y_s, x_t):
        f_s, f_t = m.encoder(x_s), m.encoder(x_t)
        chosen = m.auxiliary(f_t).softmax(1)[range(7), m.head(f_t).argmax(1)]
        disparity = 4 * F.cross_entropy(m.auxiliary(f_s), m.head(f_s).argmax(1)) - (1 - chosen).log().mean()
        minimax(loop, m, F.cross_entropy(m.head(f_s), y_s), disparity, m.auxiliary, strength=0.1)

    assert_matches_loop(MDD, iteration)


def positive(f, weight_rows):
    weighted = weight_rows.detach() * f
    return weighted * f.norm(dim=1, keepdim=True) / weighted.norm(dim=1, keepdim=True)


def kurtosis(z):
    z = (z - z.mean(1, keepdim=True)) / z.std(1, keepdim=True, correction=0)
    return (z.pow(4).mean(1) - 3).abs().mean()


@pytest.mark.parametrize(("method", "penalty"), [(HDA, 0.0), (HDA, 0.01), (ToAlign, 0.0)])
def test_hda(method, penalty):
    def iteration(loop, m, step, x_s, y_s, x_t):
        fundament, heuristics = m.head[1].fundament, m.head[1].heuristics
        f = m.encoder(torch.cat([x_s, x_t]))
        h = sum(layer(f) for layer in heuristics)
        shown = z = fundament(f) - h
        if method is ToAlign:
            plus = positive(f[:9], (fundament.weight - sum(layer.weight for layer in heuristics))[y_s])
            shown = torch.cat([m.head(plus), z[9:]])
        d, w = m.discriminator(shown.softmax(1)), torch.exp(-entropies(shown))
        fit = F.cross_entropy(z[:9], y_s) + h.abs().mean() + penalty * (kurtosis(z) - kurtosis(fundament(f))).abs()
        minimax(loop, m, fit, weighted_bce(d[:9], d[9:], w[:9], w[9:]), m.discriminator)

    # The kurtosis of three numbers is always the same.
    assert_matches_loop(method, iteration, num_classes=5, non_gaussianity_weight=penalty, atol=2e-5, **SMALL)


@pytest.mark.parametrize(("method", "options"), [(HDA, {}), (ToAlign, {}), (ToAlign, {"base": "dann_features"})])
def test_a_discriminator_can_start_from_kaiming_weights(method, options):
    model = small(method, discriminator="fc200 relu fc200 bn relu", kaiming_discriminator=True, **options)
    middle = [layer for layer in model.discriminator.modules() if isinstance(layer, torch.nn.Linear)][1]
    assert middle.weight.std().item() == pytest.approx((2 / 200) ** 0.5, rel=0.05)
    assert not middle.bias.any()


def test_kaiming_weights_do_not_replace_a_users_own():
    with pytest.raises(UsageError, match="would overwrite"):
        small(HDA, discriminator=torch.nn.Linear(3, 1), kaiming_discriminator=True)


@pytest.mark.parametrize("base", ["dann", "dann_features"])
def test_toalign_on_dann(base):
    def iteration(loop, m, step, x_s, y_s, x_t):
        f_s = m.encoder(x_s)
        u = torch.cat([positive(f_s, m.head[0].weight[y_s]), m.encoder(x_t)])
        d = m.discriminator(m.head(u).softmax(1) if base == "dann" else u)
        minimax(loop, m, F.cross_entropy(m.head(f_s), y_s), bce(d[:9], d[9:]), m.discriminator)

    assert_matches_loop(ToAlign, iteration, base=base, **SMALL)


@pytest.mark.parametrize("similarity", ["dann", "mmd"])
def test_dsn(similarity):
    def iteration(loop, m, step, x_s, y_s, x_t):
        f_s, f_t = m.encoder(x_s), m.encoder(x_t)
        fit = F.cross_entropy(m.head(f_s), y_s)
        if step == 0:
            m.build_for_inputs((6,))
            return loop.step((m.encoder, fit), (m.head, fit))
        r_s, r_t = m.private["source"](x_s), m.private["target"](x_t)
        errors = torch.cat([x_s, x_t]) - m.decoder(torch.cat([f_s + r_s, f_t + r_t]))
        for e, f, r in ((errors[:9], f_s, r_s), (errors[9:], f_t, r_t)):
            correlation = F.normalize(r - r.mean(0)).T @ F.normalize(f - f.mean(0))
            fit = fit + 0.64 * (e.square().mean(1) - e.mean(1).square()).mean() + 0.075 * correlation.square().mean()
        if similarity == "mmd":
            f, weights = torch.cat([f_s, f_t]), torch.tensor([1 / 9] * 9 + [-1 / 7] * 7)
            sigmas = [10.0**power for power in range(-6, 7)] + [5, 15, 20, 25, 30, 35]
            kernel = sum(torch.exp(-(f[:, None] - f).square().sum(-1) / (2 * sigma)) for sigma in sigmas)
            fit = fit + 0.25 * weights @ kernel @ weights
            return loop.step(*((network, fit) for network in (m.encoder, m.head, m.private, m.decoder)))
        domain = 0.25 * bce(m.discriminator(f_s), m.discriminator(f_t))
        return loop.step(
            *((net, fit - domain) for net in (m.encoder, m.head, m.private, m.decoder)), (m.discriminator, domain)
        )

    assert_matches_loop(DSN, iteration, similarity=similarity, **SMALL)


def test_wdgrl():
    def iteration(loop, m, step, x_s, y_s, x_t):
        loop.scales[m.critic] = 0.1
        f_s, f_t = m.encoder(x_s), m.encoder(x_t)
        for _ in range(2):
            share = torch.rand(7, 1)
            points = torch.cat([f_s, f_t, (1 - share) * f_s[:7] + share * f_t]).detach().requires_grad_()
            slopes = torch.autograd.grad(m.critic(points).sum(), points, create_graph=True)[0]
            loop.step(
                (m.critic, 10 * (slopes.norm(dim=1) - 1).square().mean() - m.critic(f_s).mean() + m.critic(f_t).mean())
            )
        loss = F.cross_entropy(m.head(f_s), y_s) + 0.1 * (m.critic(f_s).mean() - m.critic(f_t).mean())
        loop.step((m.encoder, loss), (m.head, loss))

    assert_matches_loop(WDGRL, iteration, critic_steps=2, critic_lr_scale=0.1)


def test_adda():
    def iteration(loop, m, step, x_s, y_s, x_t):
        if step < 2:
            loss = F.cross_entropy(m.head(m.encoder(x_s)), y_s)
            return loop.step((m.encoder, loss), (m.head, loss))
        if step == 2:
            m.source_encoder.network.load_state_dict(m.encoder.state_dict())
            loop.optimizers, loop.scales = {}, {m.encoder: 0.5}
            m.eval()
        loop.step(
            (m.discriminator, bce(m.discriminator(m.source_encoder.network(x_s)), m.discriminator(m.encoder(x_t))))
        )
        return loop.step((m.encoder, -m.discriminator(m.encoder(x_t)).sigmoid().log().mean()))

    assert_matches_loop(ADDA, iteration, lambda step: step % 2 / 2, adapt_lr_scale=0.5, bottleneck="fc8 bn", **SMALL)


def sliced(p, q):
    directions = torch.randn(3, 128)
    directions = directions / directions.norm(dim=0)
    return F.mse_loss((p @ directions).sort(0).values, (q @ directions).sort(0).values)


def off_diagonal(p, q):
    return 0.32 * ((p.T @ q).sum() - (p.T @ q).trace()) / len(p)


@pytest.mark.parametrize(("method", "discrepancy", "balance"), [(SWD, sliced, 0.0), (BCDM, off_diagonal, 0.01)])
def test_bi_classifiers(method, discrepancy, balance):
    def iteration(loop, m, step, x_s, y_s, x_t):
        def parts():
            p_t = [head(m.encoder(x_t)).softmax(1) for head in m.head]
            even = -balance * sum(p.mean(0).log().mean() for p in p_t)
            return sum(F.cross_entropy(head(m.encoder(x_s)), y_s) for head in m.head), even, p_t

        fit, even, _ = parts()
        loop.step((m.encoder, fit + even), (m.head, fit + even))
        fit, even, p_t = parts()
        loop.step((m.head, fit + even - discrepancy(*p_t)))
        for _ in range(4):
            _, even, p_t = parts()
            loop.step((m.encoder, discrepancy(*p_t) + even))

    assert_matches_loop(method, iteration)
