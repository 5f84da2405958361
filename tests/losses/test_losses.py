import math

import pytest
import torch

from lightning_da import losses
from tests.methods.reference import kernel_by_pairs

S, T = torch.tensor([[0.0], [1.0]]), torch.tensor([[2.0], [4.0]])
SEEDS = pytest.mark.parametrize("seed", range(5))


def normal(seed, *shape):
    return torch.randn(*shape, generator=torch.Generator().manual_seed(seed))


def test_domain_loss_values():
    assert losses.domain_loss(torch.zeros(3), torch.zeros(5)) == pytest.approx(math.log(2))
    # σ(ln 3) = 3/4, for a source sample and for a target sample.
    logit = torch.tensor([math.log(3)])
    assert losses.domain_loss(logit, logit) == pytest.approx(-(math.log(3 / 4) + math.log(1 / 4)) / 2)


@SEEDS
def test_domain_loss_balances_domains_and_weights_act_as_counts(seed):
    source, target = normal(seed, 3), normal(seed + 9, 4)
    torch.testing.assert_close(losses.domain_loss(source, target.repeat(2)), losses.domain_loss(source, target))
    weighted = losses.domain_loss(source, target, torch.tensor([2.0, 0.0, 1.0]))
    torch.testing.assert_close(weighted, losses.domain_loss(source[[0, 0, 2]], target))


def test_importance_weights():
    logits = torch.tensor([-math.log(3), 0.0, math.log(3)], requires_grad=True)
    assert losses.importance_weights(logits).tolist() == pytest.approx([1.5, 1.0, 0.5])
    assert not losses.importance_weights(logits).requires_grad
    assert losses.importance_weights(torch.full((4,), 200.0)).tolist() == pytest.approx([1.0] * 4)


def test_entropy_and_balance():
    logits = torch.tensor([[0.5, 0.5], [0.9, 0.1]]).log()
    assert losses.entropy(logits).tolist() == pytest.approx([math.log(2), 0.325083], abs=1e-6)
    assert losses.class_balance(logits) == pytest.approx(-(math.log(0.7) + math.log(0.3)) / 2)


def test_l1_discrepancy():
    first, second = 100 * torch.eye(4), 100 * torch.eye(4).roll(1, 0)
    assert losses.l1_discrepancy(first, second) == pytest.approx(2 / 4)
    assert losses.l1_discrepancy(first, first) == 0


@SEEDS
def test_kernel_and_its_gradient_equal_a_sum_over_pairs(seed):
    rows, weights = (normal(seed, 7, 3) + 50).requires_grad_(), normal(seed, 7, 7)
    ours, plain = losses.gaussian_kernel(rows), kernel_by_pairs(rows)
    torch.testing.assert_close(ours, plain)
    gradients = [torch.autograd.grad((weights * kernel).sum(), rows) for kernel in (ours, plain)]
    torch.testing.assert_close(*gradients, atol=1e-4, rtol=1e-4)


def test_lmmd_values():
    labels, soft = torch.tensor([0, 1]), torch.tensor([[0.8, 0.2], [0.3, 0.7]])
    assert losses.lmmd(S, T, labels, soft) == pytest.approx(5.107776)
    assert losses.lmmd(S, T, labels, torch.eye(2)) == pytest.approx(6.222067)
    assert losses.lmmd(S, T, torch.tensor([0, 0]), torch.ones(2, 1)) == pytest.approx(3.885052)


def test_lmmd_without_shared_classes_is_zero_and_never_moves_the_predictions():
    source, probabilities = S.clone().requires_grad_(), torch.tensor([[0.1, 0.9]] * 2, requires_grad=True)
    loss = losses.lmmd(source, T, torch.tensor([0, 0]), probabilities)
    loss.backward()
    assert loss == 0
    assert not source.grad.any()
    assert probabilities.grad is None


@SEEDS
def test_lmmd_of_a_set_with_itself_is_zero_and_never_negative(seed):
    rows, labels = normal(seed, 12, 5), torch.arange(12) % 3
    assert 0 <= losses.lmmd(rows, rows, labels, torch.eye(3)[labels]) < 1e-5


LABELS = torch.arange(8) % 4
ALL_LOSSES = {
    "cross_entropy": lambda a, b: losses.cross_entropy(a, LABELS),
    "entropy": lambda a, b: losses.entropy(a).mean(),
    "class_balance": lambda a, b: losses.class_balance(a),
    "domain_loss": lambda a, b: losses.domain_loss(a[:, 0], b[:, 0], losses.importance_weights(a[:, 1])),
    "l1_discrepancy": losses.l1_discrepancy,
    "mmd": losses.mmd,
    "unbiased mmd": lambda a, b: losses.mmd(a, b, "unbiased"),
    "fixed mmd": lambda a, b: losses.mmd(a, b, bandwidths=[1e-6, 1, 1e6]),
    "weighted_mmd": lambda a, b: losses.weighted_mmd(a, b, LABELS.float()),
    "joint_mmd": lambda a, b: losses.joint_mmd(a, b, a, b),
    "mean_distance": losses.mean_distance,
    "coral": losses.coral,
    "stepwise_norm_loss": lambda a, b: losses.stepwise_norm_loss(a),
    "sliced_wasserstein": lambda a, b: losses.sliced_wasserstein(a, b, torch.eye(4)),
    "determinacy_disparity": losses.determinacy_disparity,
    "margin_disparity": lambda a, b: losses.margin_disparity(a, a, a, a),
    "class_confusion": lambda a, b: losses.class_confusion(a),
    "kl_divergence": lambda a, b: losses.kl_divergence(b, a),
    "non_gaussianity": lambda a, b: losses.non_gaussianity(a),
    "reconstruction_loss": losses.reconstruction_loss,
    "difference_loss": losses.difference_loss,
    "lmmd": lambda a, b: losses.lmmd(a, b, LABELS, b.float().softmax(1)),
}
EXTREMES = {
    "zeros": torch.zeros(8, 4),
    "duplicates": normal(0, 1, 4).repeat(8, 1),
    "large": 1e4 + 100 * normal(0, 8, 4),
    "saturated": 100 * normal(0, 8, 4).sign(),
}


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
@pytest.mark.parametrize("inputs", EXTREMES)
@pytest.mark.parametrize("name", ALL_LOSSES)
def test_half_precision_inputs_give_the_float32_value_and_finite_gradients(name, inputs, dtype):
    first, second = EXTREMES[inputs].to(dtype).requires_grad_(), EXTREMES[inputs].flip(0).to(dtype)
    with torch.autocast("cpu", dtype):
        loss = ALL_LOSSES[name](first, second)
    assert loss.isfinite()
    assert torch.equal(loss, ALL_LOSSES[name](first.float(), second.float()))
    assert torch.autograd.grad(loss, first)[0].isfinite().all()


@pytest.mark.parametrize(
    "loss",
    [lambda a, b: losses.entropy(a).mean(), losses.l1_discrepancy, losses.determinacy_disparity],
    ids=["entropy", "l1", "determinacy"],
)
def test_a_map_of_logits_counts_each_pixel_as_a_sample(loss):
    maps = torch.randn(2, 4, 3, 5, 6, generator=torch.Generator().manual_seed(0))
    pixels = [logits.permute(0, 2, 3, 1).reshape(-1, 3) for logits in maps]
    torch.testing.assert_close(loss(*maps), loss(*pixels))
