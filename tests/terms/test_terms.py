"""Terms in a plain loop, in a user's own LightningModule, and joined to a method."""

import math
from copy import deepcopy

import pytest
import torch
from torch import nn
from torch.utils.data import DataLoader

import lightning_da
from lightning_da import DANN, DSN, MCD, WDGRL, SourceOnly, Tent, load, terms
from lightning_da.callbacks import LabelFreeScores
from lightning_da.cli import main
from lightning_da.errors import UsageError
from tests.sites import sites
from tests.toys import Own, assert_same_state, blob_data, blobs, plain_backbone, small, trainer

X, Y = blobs(48).tensors
X_TARGET = blobs(48, shift=1.0, seed=1).tensors[0]
BATCHES = list(zip(X.split(12), Y.split(12), X_TARGET.split(12), strict=True))
PLAIN = {"optimizer": "sgd", "momentum": 0.0, "weight_decay": 0.0, "schedule": "constant", "lr": 0.1}
#: A method, its term, and how a user's own step calls that.
PAIRS = {
    "DANN": (lambda model: terms.Adversary(12, deepcopy(model.discriminator)), lambda t, f, z, y, p: t(*f, p)),
    "DAN": (lambda _: terms.MMD(), lambda t, f, z, y, p: t(*f, p)),
    "CORAL": (lambda _: terms.CORAL(), lambda t, f, z, y, p: t(*f)),
    "DSAN": (lambda _: terms.LMMD(), lambda t, f, z, y, p: t(*f, y, z, p)),
    "MCC": (lambda _: terms.MCC(), lambda t, f, z, y, p: t(z)),
}


def plain(method, **options):
    torch.manual_seed(0)
    return method(backbone=plain_backbone(), num_classes=3, bottleneck="", head="", **PLAIN | options)


def trained(model):
    trainer(max_steps=4).fit(model, DataLoader(BATCHES, batch_size=None))
    return nn.Sequential(model.encoder, model.head)


@pytest.mark.parametrize("name", PAIRS)
def test_a_term_trains_as_its_method_does(name):
    options = {"DANN": {"discriminator": "fc8 relu"}, "CORAL": {"layer": "features"}}.get(name, {})
    method = plain(getattr(lightning_da, name), **options)
    build, call = PAIRS[name]
    own = Own(deepcopy(method.encoder), deepcopy(method.head), build(method), call)
    joined = plain(SourceOnly, terms=[build(method)])
    expected = trained(method)
    assert_same_state(trained(own), expected, rtol=1e-4, atol=1e-6)
    assert_same_state(trained(joined), expected, rtol=1e-4, atol=1e-6)
    assert not torch.allclose(trained(plain(SourceOnly))[0].backbone[0].weight, expected[0].backbone[0].weight)


def test_entropy_and_its_log():
    term = terms.Entropy(weight=2.0)
    assert term(torch.zeros(5, 4)).item() == pytest.approx(2 * math.log(4))
    assert term.logs["loss/target_entropy"].item() == pytest.approx(math.log(4))


def test_vat_moves_a_linear_model_by_its_radius_and_leaves_statistics_alone():
    linear = nn.Linear(2, 2, bias=False)
    linear.weight.data = torch.tensor([[0.0, 0.0], [1.0, 0.0]])
    x = torch.zeros(3, 2)
    moved = torch.tensor([0.0, 2.0]).log_softmax(0)
    expected = (0.5 * (torch.tensor(0.5).log() - moved)).sum().item()
    assert terms.VAT(radius=2.0)(linear, x, linear(x)).item() == pytest.approx(expected, rel=1e-4)

    network = nn.Sequential(nn.BatchNorm1d(6), nn.Linear(6, 3))
    logits = network(X)
    before = deepcopy(network)
    terms.VAT()(network, X, logits).backward()
    assert_same_state(network, before)


@pytest.mark.parametrize(("method", "passes"), [(DANN, 1), (DSN, 2), (WDGRL, 1), (lightning_da.CDAN, 2)])
def test_joined_terms_share_the_methods_pass(method, passes):
    model = small(method, backbone=plain_backbone(), target_losses={"mcc": 1, "entropy": 0.1}, terms=[terms.MMD()])
    calls = []
    model.encoder.backbone.register_forward_hook(lambda *_: calls.append(1))
    trained(model)
    assert len(calls) == 4 * passes


def test_a_terms_network_trains_with_a_method_of_several_updates_and_is_saved():
    model = small(MCD, terms=[terms.Adversary(16, "fc8 relu")])
    before = deepcopy(model.terms)
    runner = trainer(max_steps=2, log_every_n_steps=1)
    runner.fit(model, blob_data())
    assert not any(map(torch.equal, before.parameters(), model.terms.parameters()))
    assert "loss/domain" in runner.callback_metrics
    runner.save_checkpoint("model.ckpt")
    with pytest.raises(UsageError, match="your own terms"):
        load("model.ckpt")
    assert_same_state(load("model.ckpt", terms=[terms.Adversary(16, "fc8 relu")]), model)


def test_a_term_and_a_loss_from_the_command_line(capsys):
    sites()[0].to_csv("lab.csv", index=False)
    data = ["--data=Tables", "--data.source=lab.csv", "--data.target=lab.csv", "--trainer.max_steps=2"]
    term = "--model.terms=[{class_path: MMD, init_args: {weight: 0.3}}]"
    main(["fit", "--model=SourceOnly", term, "--model.loss={class_path: torch.nn.MultiMarginLoss}", *data])
    assert "loss/mmd" in capsys.readouterr().out


def test_the_label_free_scores_of_an_own_module_equal_a_methods():
    method = plain(SourceOnly)
    own = Own(method.encoder, method.head, terms.MMD(), None)
    loaders = {"source": DataLoader(blobs(48), 16), "target": DataLoader(blobs(48, shift=1.0, seed=1), 16)}
    ours, theirs = (
        trainer(callbacks=[LabelFreeScores()]).validate(model, loaders, verbose=False)[0] for model in (method, own)
    )
    assert len(theirs) == 6
    assert theirs == pytest.approx({name: ours[name] for name in theirs})


@pytest.mark.parametrize(
    ("misuse", "message"),
    [
        (lambda: terms.MMD()(torch.ones(4, 3, 2), torch.ones(4, 3, 2)), "Average tokens"),
        (lambda: terms.Adversary(8)(X, X), "num_features is 8"),
        (lambda: terms.Adversary(6)(X, X, 250), "share of the run"),
        (lambda: terms.Entropy()(torch.ones(4, 1)), "single binary logit"),
        (lambda: terms.VAT()(nn.Embedding(9, 3), Y, torch.ones(48, 3)), "floats"),
        (lambda: small(DANN, terms=terms.MMD()), "must be a list"),
        (
            lambda: trainer(max_steps=1).fit(
                Tent.from_model(nn.Sequential(nn.BatchNorm1d(6), nn.Linear(6, 3)), terms=[terms.MMD()]), blob_data()
            ),
            "has no source",
        ),
    ],
)
def test_misuse_is_named(misuse, message):
    with pytest.raises(UsageError, match=message):
        misuse()
