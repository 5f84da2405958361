"""The other libraries, each through its own training interface and with its default precision, which is float32."""

import tempfile
from pathlib import Path

import pytorch_lightning
import skada.deep
import skorch.callbacks
import torch
from kale.loaddata.dataset_access import DatasetAccess
from kale.loaddata.multi_domain import MultiDomainAccess, MultiDomainDataset, MultiDomainImageFolder
from kale.pipeline import domain_adapter
from pytorch_adapt import hooks, layers
from pytorch_adapt.datasets import CombinedSourceAndTargetDataset, SourceDataset, TargetDataset
from pytorch_adapt.layers.utils import get_kernel_scales
from pytorch_adapt.utils.common_functions import batch_to_device
from torch import Tensor, nn
from torch.utils.data import DataLoader, Dataset

from benchmarks.speed.case import Case, Tick
from lightning_da.workflows.environment import QUIET


class _OuterProduct(nn.Module):
    def forward(self, features: Tensor, probabilities: Tensor) -> Tensor:
        return (probabilities[:, :, None] * features[:, None]).flatten(1)


def pytorch_adapt(case: Case, tick: Tick) -> None:
    models = {"G": case.encoder(), "C": case.head()}
    if case.method == "MCD":
        models["C"] = layers.MultipleModels(case.head(), case.head())
        hook = hooks.MCDHook(g_opts=[case.optimizer(models["G"])], c_opts=[case.optimizer(models["C"])])
    elif case.method == "DAN":
        distance = layers.MMDLoss(get_kernel_scales(-2, 2, 5), "quadratic")
        aligner = hooks.AlignerHook(distance, layer="features")
        hook = hooks.AlignerPlusCHook([case.optimizer(*models.values())], aligner_hook=aligner)
    else:
        models["D"] = case.discriminator().append(nn.Flatten(0))
        hook = (hooks.DANNHook if case.method == "DANN" else hooks.CDANNEHook)(opts=[case.optimizer(*models.values())])
        models["feature_combiner"] = _OuterProduct()
    source, target = case.datasets()
    both = CombinedSourceAndTargetDataset(SourceDataset(source), TargetDataset(target))
    while True:
        for batch in DataLoader(both, case.batch_size, shuffle=True, drop_last=True):
            hook({**models, **batch_to_device(batch, case.device)})
            tick()


def skada_deep(case: Case, tick: Tick) -> None:
    """It trains on tensors in memory, so its steps decode no file. One epoch's worth is loaded beforehand."""
    rows = 8 * case.batch_size if case.is_timed_by_step else None
    batches = [next(iter(DataLoader(data, rows or len(data), shuffle=True))) for data in case.datasets()]
    x, y = (torch.cat(parts) for parts in zip(*batches, strict=True))
    domains = torch.tensor([1, -2]).repeat_interleave(torch.tensor([len(labels) for _, labels in batches]))

    class Timer(skorch.callbacks.Callback):
        def on_batch_end(self, *args: object, **kwargs: object) -> None:
            tick()

    options = {f"optimizer__{name}": value for name, value in case.sgd.items()}
    options |= {"reg": case.domain_weight, "max_epochs": 10**6, "verbose": 0}
    if case.method != "DAN":
        options["domain_classifier"] = case.discriminator().extend([nn.Sigmoid(), nn.Flatten(0)])
    if case.method == "CDAN":
        options["max_features"] = 10**6  # The exact outer product, as the others use.
    network = nn.Sequential(case.encoder(), case.head())
    method = getattr(skada.deep, case.method)
    model = method(
        network, "0", batch_size=case.batch_size, train_split=None, device=case.device, callbacks=[Timer()], **options
    )
    model.fit(x, y, sample_domain=domains)


class _Access(DatasetAccess):
    def __init__(self, data: Dataset, num_classes: int) -> None:
        super().__init__(num_classes)
        self.data = data

    def get_train(self) -> Dataset:
        return self.data

    get_test = get_train


def _pykale_data(case: Case, scratch: str) -> MultiDomainDataset:
    """It holds digits in memory as tensors, and reads photos from one tree of domains."""
    domains = dict(zip(("source", "target"), case.datasets(), strict=True))
    if case.digits:
        access = {name: _Access(data, case.num_classes) for name, data in domains.items()}
        return MultiDomainDataset(MultiDomainAccess(access, case.num_classes, return_domain_label=True))
    for name, data in domains.items():
        Path(scratch, name).symlink_to(Path(data.root).resolve())
    return MultiDomainDataset(MultiDomainImageFolder(scratch, transform=data.transform, return_domain_label=True))


def pykale(case: Case, tick: Tick) -> None:
    networks = [case.encoder(), case.head(), *([] if case.method == "DAN" else [case.discriminator(2)])]
    optimizer = {"type": "SGD", "optim_params": {name: value for name, value in case.sgd.items() if name != "lr"}}
    method = getattr(domain_adapter, f"{case.method}Trainer")
    # Its batch size counts both domains.
    options = {"batch_size": 2 * case.batch_size, "nb_init_epochs": 0, "init_lr": case.sgd["lr"]}
    options["optimizer"] = optimizer
    timer = pytorch_lightning.callbacks.LambdaCallback(on_train_batch_end=lambda *_: tick())
    trainer = pytorch_lightning.Trainer(
        accelerator=case.device, devices=1, max_epochs=case.epochs, limit_val_batches=0, callbacks=[timer], **QUIET
    )
    with tempfile.TemporaryDirectory() as scratch:
        trainer.fit(method(_pykale_data(case, scratch), *networks, target_domain="target", **options))
