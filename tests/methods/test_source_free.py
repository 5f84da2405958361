"""SHOT, AaD and SAR against plain loops, their memory of the target, and adapting on a stream."""

import math
from copy import deepcopy

import pytest
import torch
import torch.nn.functional as F
from lightning.pytorch.callbacks import LambdaCallback
from torch import nn
from torch.utils.data import DataLoader

from lightning_da import SAR, SHOT, AaD, Tent
from lightning_da.datamodules import DomainDataModule
from lightning_da.errors import UsageError
from tests.methods.reference import Loop, mean_entropy
from tests.toys import Streamed, assert_same_state, blobs, trainer

TARGET = blobs(24, shift=0.8, seed=4)
X = TARGET.tensors[0]


def trained_network(norm=nn.LayerNorm):
    torch.manual_seed(0)
    network = nn.Sequential(nn.Linear(6, 8), norm(8), nn.Tanh(), nn.Linear(8, 3))
    optimizer = torch.optim.SGD(network.parameters(), 0.3)
    x, y = blobs(30).tensors
    for _ in range(12):
        optimizer.zero_grad()
        F.cross_entropy(network(x), y).backward()
        optimizer.step()
    return network


def fit_and_note_rows(model, steps, target=TARGET):
    seen = []
    noting = LambdaCallback(on_train_batch_start=lambda _, __, batch, ___: seen.append(batch))
    trainer(max_steps=steps, callbacks=[noting]).fit(model, DomainDataModule(target=target, batch_size=8))
    return seen


def nearest_centroids(features, p):
    rows = F.normalize(torch.cat([features, torch.ones(len(features), 1)], dim=1))
    for _ in range(2):
        centroids = torch.stack([(p[:, c, None] * rows).sum(0) / p[:, c].sum() for c in range(3)])
        labels = F.cosine_similarity(rows[:, None], centroids, dim=2).argmax(1)
        p = torch.eye(3)[labels]
    return labels


def test_shot():
    network = trained_network()
    model = SHOT.from_model(network, lr=0.1, backbone_lr_scale=1.0, renewals=2)
    batches = fit_and_note_rows(model, steps=6)
    encoder = network[:3]
    loop = Loop(network)
    for step, batch in enumerate(batches):
        if step % 3 == 0:
            labels = nearest_centroids(encoder(X).detach(), network(X).softmax(1).detach())
        logits = network(X[batch.target_rows])
        mean_p = logits.softmax(1).mean(0)
        pseudo_labelled = F.cross_entropy(logits, labels[batch.target_rows])
        loop.progress = step / 6
        loop.step((encoder, mean_entropy(logits) + (mean_p * mean_p.log()).sum() + 0.3 * pseudo_labelled))
    torch.testing.assert_close(model.eval()(X), network(X))


def test_aad():
    network = trained_network()
    model = AaD.from_model(
        network, lr=0.1, backbone_lr_scale=1.0, adapt_lr_scale=1.0, neighbours=3, dispersal_decay=2.0
    )
    batches = fit_and_note_rows(model, steps=5)
    features = F.normalize(network[:3](X)).detach()
    scores = network(X).softmax(1).detach()
    loop = Loop(network)
    for step, batch in enumerate(batches):
        rows = batch.target_rows
        p = network(X[rows]).softmax(1)
        features[rows] = F.normalize(network[:3](X[rows])).detach()
        scores[rows] = p.detach()
        loop.progress = step / 5
        loss = 0
        for i, row in enumerate(rows):
            nearest = (features @ features[row]).argsort(descending=True)[1:4]
            others = sum(p[i] @ p[m] for m in range(8) if m != i)
            loss += (others / (1 + 10 * loop.progress) ** 2 - sum(p[i] @ scores[j] for j in nearest)) / 8
        loop.step((network, loss))
    torch.testing.assert_close(model.eval()(X), network(X))
    torch.testing.assert_close(model.memory.probabilities, scores)


def sar_step(network, optimizer, x, margin):
    def entropies():
        return torch.distributions.Categorical(logits=network(x)).entropy()

    weights = list(network[1].parameters())
    before = deepcopy(network[1].state_dict())
    is_sure = entropies() < margin
    gradients = torch.autograd.grad(entropies()[is_sure].mean(), weights)
    for weight, gradient in zip(weights, gradients, strict=True):
        weight.data += 0.3 * gradient / torch.cat(gradients).norm()
    optimizer.zero_grad()
    entropies()[is_sure & (entropies() < margin)].mean().backward()
    network[1].load_state_dict(before)
    optimizer.step()
    return is_sure


def tent_step(network, optimizer, x, margin):
    optimizer.zero_grad()
    mean_entropy(network(x)).backward()
    optimizer.step()


@pytest.mark.parametrize("norm", [nn.LayerNorm, lambda width: nn.GroupNorm(2, width), nn.BatchNorm1d])
@pytest.mark.parametrize("is_online", [False, True])
@pytest.mark.parametrize(
    ("method", "step", "options"),
    [(Tent, tent_step, {}), (SAR, sar_step, {"margin": 0.45, "sharpness_radius": 0.3, "fixed_blocks": 0})],
)
def test_tent_and_sar(method, step, options, is_online, norm):
    network = trained_network(norm)
    model = method.from_model(network, lr=1.0, backbone_lr_scale=1.0, schedule="constant", **options)
    if not is_online:
        loader = DataLoader([(X[:0], torch.zeros(0).long(), x) for x in X.split(8)], batch_size=None)
        trainer(max_epochs=1).fit(model, loader)
    optimizer = torch.optim.SGD(network[1].parameters(), 0.1, 0.9, weight_decay=5e-4, nesterov=True)
    for x in X.split(8):
        if is_online:
            with torch.inference_mode():
                logits = model.adapt_and_predict(x)
            torch.testing.assert_close(logits, network(x).detach())
        step(network, optimizer, x, 0.45 * math.log(3))
    torch.testing.assert_close(model.train()(X), network(X))
    assert not torch.allclose(network(X), trained_network(norm)(X), atol=1e-3)


def test_sar_goes_back_to_the_start_after_a_collapse():
    model = SAR.from_model(trained_network(), lr=1.0, margin=1.0, reset_below=10.0, fixed_blocks=0)
    before = model.eval()(X)
    model.adapt_and_predict(X)
    assert torch.equal(model(X), before)


def test_a_bad_batch_of_a_stream_is_refused_and_changes_nothing():
    model = Tent.from_model(trained_network(nn.BatchNorm1d))
    before = deepcopy(model.state_dict())
    with pytest.raises(UsageError, match="NaN"):
        model.adapt_and_predict(X.index_fill(0, torch.tensor([1]), torch.nan))
    assert_same_state(model, before)
    with pytest.raises(UsageError, match="untrained"):
        Tent(backbone="mlp", num_classes=3).adapt_and_predict(X)


def test_a_batch_names_its_rows_of_the_target():
    for batch in fit_and_note_rows(AaD.from_model(trained_network()), steps=7):
        assert batch.target_size == 24
        assert torch.equal(batch.x_target, X[batch.target_rows])


@pytest.mark.parametrize("method", [SHOT, AaD])
def test_a_stream_is_remembered_as_a_queue(method):
    model = method.from_model(trained_network(), lr=1e-9)
    batches = fit_and_note_rows(model, steps=2, target=Streamed(TARGET))
    seen = torch.cat([batch.x_target for batch in batches])
    torch.testing.assert_close(model.memory.features[:16], model.encoder(seen))
