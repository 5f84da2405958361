"""The remaining losses at values that can be worked out by hand."""

import math

import pytest
import torch
from torch import nn

from lightning_da import losses
from lightning_da.errors import UsageError
from lightning_da.networks import Dense, HeuristicHead, MultilinearMap, StackedDense, class_gradient, task_relevant

S, T = torch.tensor([[0.0], [1.0]]), torch.tensor([[2.0], [4.0]])
ONE_HOT, UNIFORM = 100 * torch.eye(4), torch.zeros(4, 4)


def column(*values):
    return torch.tensor(values, dtype=torch.float32)[:, None]


def test_mmd_estimators():
    assert losses.mmd(S, T) == pytest.approx(3.885052)
    assert losses.mmd(S, T, "unbiased") == pytest.approx(2.038000, abs=1e-5)
    assert losses.mmd(S, S, "unbiased") == pytest.approx(-3.564948)
    # With one kernel exp(−δ): k(0, 1) + k(2, 4) − k(0, 4) − k(1, 2).
    assert losses.mmd(S, T, "linear_time", [1.0]) == pytest.approx(math.exp(-4) - math.exp(-16), abs=1e-7)
    with pytest.raises(UsageError, match="2 source and 4 target"):
        losses.mmd(S, T.repeat(2, 1), "linear_time")


@pytest.mark.parametrize("seed", range(5))
def test_biased_mmd_is_symmetric_zero_on_itself_and_ignores_shift_rotation_and_scale(seed):
    torch.manual_seed(seed)
    source, target, rotation = torch.randn(9, 3), torch.randn(6, 3), torch.linalg.qr(torch.randn(3, 3)).Q
    torch.testing.assert_close(
        losses.mmd(7 * target @ rotation + 5, 7 * source @ rotation + 5), losses.mmd(source, target)
    )
    assert 0 <= losses.mmd(source, source) < 1e-5


def test_weighted_mmd_undoes_a_shift_of_class_frequencies():
    source, target = column(0, 0, 0, 1), column(0, 1, 1, 1)
    assert losses.weighted_mmd(source, target, torch.tensor([1, 1, 1, 9.0])) == pytest.approx(0, abs=1e-6)
    assert losses.weighted_mmd(source, target, torch.ones(4)) == pytest.approx(1.866303)


def test_joint_mmd_with_equal_predictions_is_the_plain_one():
    assert losses.joint_mmd(S, T, torch.ones(2, 3), torch.ones(2, 3)) == pytest.approx(2.038000, abs=1e-5)


def test_moments():
    assert (losses.mean_distance(S, T), losses.coral(S, T), losses.coral(S, S + 3)) == (6.25, 0.5625, 0)
    assert losses.coral(torch.tensor([[1.0, 0], [-1, 0]]), torch.tensor([[0.0, 1], [0, -1]])) == 0.5


@pytest.mark.parametrize(("keep_absent", "expected"), [(False, [7.9, 14]), (True, [7.9, 20])])
def test_moving_centroids(keep_absent, expected):
    moved = losses.moving_centroids(column(10, 20), T, torch.tensor([0, 0]), 0.7, keep_absent)
    assert moved.flatten().tolist() == pytest.approx(expected)


def test_the_norm_loss_pushes_each_feature_outwards():
    features = torch.tensor([[3.0, 4.0]], requires_grad=True)
    losses.stepwise_norm_loss(features, 0.5).backward()
    assert features.grad[0].tolist() == pytest.approx([-0.6, -0.8])


def test_a_linear_critic():
    critic = nn.Linear(2, 1)
    critic.weight.data = torch.tensor([[3.0, 4.0]])
    source = torch.randn(5, 2)
    assert losses.gradient_penalty(critic, source, source[:3]).item() == pytest.approx(16)
    assert losses.wasserstein_distance(critic(source), critic(source - 1)).item() == pytest.approx(7)


def test_sliced_wasserstein_compares_sets():
    assert losses.sliced_wasserstein(ONE_HOT, ONE_HOT.flip(0)) == 0
    # All rows differ by c = e₀ − e₁, which gives ‖c‖² / K over many directions.
    assert losses.sliced_wasserstein(ONE_HOT[[0, 0]], ONE_HOT[[1, 1]], 20_000) == pytest.approx(2 / 4, abs=0.02)


def test_determinacy_disparity():
    pairs = [(ONE_HOT, ONE_HOT), (ONE_HOT, ONE_HOT.flip(0)), (ONE_HOT, UNIFORM)]
    assert [losses.determinacy_disparity(*pair).item() for pair in pairs] == pytest.approx([0, 1, 3 / 4])


def test_margin_disparity_of_an_undecided_auxiliary_head():
    assert losses.margin_disparity(ONE_HOT, ONE_HOT, UNIFORM, UNIFORM) == pytest.approx(
        4 * math.log(4) + math.log(4 / 3)
    )


def test_class_confusion():
    assert [losses.class_confusion(x).item() for x in (UNIFORM, ONE_HOT)] == pytest.approx([3 / 4, 0], abs=1e-6)


def test_non_gaussianity():
    assert losses.non_gaussianity(torch.tensor([[5.0, 1, 5, 1]])) == pytest.approx(2)
    assert losses.non_gaussianity(torch.randn(2, 100_000)) < 0.05


def test_separation_losses():
    inputs, shared = torch.randn(3, 2, 4, 4), column(1, 1, -1, -1)
    assert losses.reconstruction_loss(inputs, inputs + 3) == pytest.approx(0, abs=1e-10)
    assert losses.reconstruction_loss(torch.tensor([[1.0, 5.0]]), torch.zeros(1, 2)) == 4
    assert (losses.difference_loss(shared, column(1, -1, 1, -1)), losses.difference_loss(shared, shared)) == (0, 16)


def test_the_adversarial_direction_of_a_linear_model_is_its_normal():
    network, x = nn.Linear(5, 2), torch.randn(6, 5)
    normal = nn.functional.normalize(network.weight[0] - network.weight[1], dim=0).detach()
    step = losses.adversarial_inputs(network, x, network(x), radius=2.0) - x
    assert (step @ normal).abs().tolist() == pytest.approx([2.0] * 6, abs=1e-3)
    assert network.weight.grad is None
    flat = losses.adversarial_inputs(lambda x: 0 * x, x, torch.zeros(6, 5), radius=2.0) - x
    assert flat.norm(dim=1).tolist() == pytest.approx([2.0] * 6)


def test_the_multilinear_map_multiplies_inner_products():
    features, probabilities = torch.tensor([[1.0, 2.0], [3.0, 1.0]]), torch.tensor([[0.9, 0.1], [0.6, 0.4]])
    for width, tolerance in ((None, 1e-6), (200_000, 0.1)):
        first, second = MultilinearMap(2, 2, width)(features, probabilities)
        assert first @ second == pytest.approx(5 * 0.58, abs=tolerance)


def test_the_heuristic_head_starts_opposite_to_its_heuristics():
    head, features = HeuristicHead(2048, 65), torch.randn(4, 2048)
    assert torch.cosine_similarity(head(features), head.parts(features)[1]).max() < -0.999


def test_the_task_relevant_part_keeps_its_length():
    head, features = nn.Linear(2, 2), torch.tensor([[3.0, 4.0]])
    head.weight.data = torch.tensor([[9.0, 9.0], [0.0, -2.0]])
    relevance = class_gradient(head, features, torch.tensor([1]))
    assert (relevance.tolist(), task_relevant(features, relevance).tolist()) == ([[0, -2]], [[0, -5]])


def test_norm_dropout_keeps_the_squared_length_and_stacked_copies_refuse_batch_norm():
    assert Dense(1, "l2drop")(torch.ones(100_000)).square().mean() == pytest.approx(1, abs=0.02)
    with pytest.raises(UsageError, match="Remove bn"):
        StackedDense(2, 3, "fc4 bn")
