"""Fits a model to the data that a DataModule describes, and brings batches to its encoder."""

import hashlib
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from lightning_da.core.batch import JointBatch, to_device
from lightning_da.core.interface import DataInfo, DataProvider, FeatureExtractor
from lightning_da.core.randomness import seeded
from lightning_da.errors import UsageError, some
from lightning_da.networks import Preprocess, evaluating

if TYPE_CHECKING:
    from lightning_da.core.method import Method


def meet_data(model: "Method", data: DataProvider) -> None:
    """Take the class names and the preprocessing from a DataModule, for a model that has none yet."""
    info = data.describe(model.preprocess.image)
    if model.given_class_names is not None:
        info = replace(info, class_names=model.given_class_names)
    if info.mean is not None and (model.input_shape is not None or model.is_trained_elsewhere):
        raise UsageError(
            "This model was trained on your own loader, and Tables would scale its inputs differently. "
            "Give it your prepared tensors through DomainDataModule."
        )
    adopt_data_info(model, replace(info, num_sources=len(data.parts["source"])))
    # A closed-form model takes any input, and a frozen backbone's pass would cost more than a run on its features.
    if model.frozen is None and not model.trains_on_whole_sets:
        _try_input(model, info)


def adopt_data_info(model: "Method", info: DataInfo) -> None:
    if info.class_names is not None and len(info.class_names) != model.num_classes:
        raise UsageError(
            f"The model has {model.num_classes} outputs, but the data has {len(info.class_names)} classes "
            f"({some(info.class_names)}). Pass num_classes=data.num_classes."
        )
    model.data_info = info
    model.preprocess = Preprocess(info.image or model.preprocess.image, info.standardizer()).to(model.device)


def encoder_input_shape(model: "Method") -> tuple[int, ...]:
    """The shape of one sample of the model's data, once it is prepared."""
    assert model.data_info is not None
    if model.frozen is not None:
        return (model.backbone_features,)
    return tuple(model.prepare(to_device(model.data_info.blank(1), model.device)).shape[1:])


def size_networks(model: "Method", shape: tuple[int, ...]) -> None:
    """Build the networks that depend on the shape of the encoder's inputs."""
    model.input_shape = shape
    # On a stream of their own, so that they are the same whenever they are built, and disturb no other draw.
    with seeded(model.updater.seed, 0, 0):
        model.build_for_inputs(shape)
    model.to(model.device)


def prepared_batch(model: "Method", batch: JointBatch) -> JointBatch:
    """The batch with its inputs ready for the encoder, and without a target that the method must not see."""
    if model.uses_target and not len(batch.x_target):
        raise UsageError(f"{type(model).__name__} needs target data. Give the DataModule a target.")
    if not model.uses_target:
        batch = replace(batch, x_target=batch.x_target[:0])
    if batch.extracted:
        return batch
    ready: dict[str, Any] = {name: model.prepare(x) for name, x in batch.inputs().items()}
    for name in ("x_source", "x_target"):
        if name not in ready:
            ready[name] = next(iter(ready.values()))[:0]
    return JointBatch(**vars(batch) | ready)


def frozen_extractor(model: "Method") -> FeatureExtractor | None:
    if model.frozen is None:
        return None
    precision = model.trainer.precision_plugin
    info = model.data_info
    # Each image's own fingerprint covers its range of values, and features are never mirrored.
    image = replace(model.preprocess.image, mirror=False, pixel_range=None, known_ranges=())
    scaling = info and (info.mean, info.scale, info.missing_codes)
    digest = hashlib.sha256(f"{model.frozen!r} {image} {scaling} {precision.precision} {model.device.type}".encode())
    for tensor in (*model.preprocess.buffers(), *model.frozen.state_dict().values()):
        digest.update(tensor.cpu().reshape(-1).view(torch.uint8).numpy().data)

    def extract(x: Tensor) -> Tensor:
        with precision.forward_context():
            return model.prepare(to_device(x, model.device)).float().cpu()

    return FeatureExtractor(extract, digest.hexdigest())


def _try_input(model: "Method", info: DataInfo) -> None:
    """Check that the backbone suits the data, and give lazy layers their size before DDP copies them."""
    try:
        with torch.no_grad(), evaluating(model):
            logits = model.head(model.encoder(model.prepare(to_device(info.blank(2), model.device))))
    except UsageError:
        raise
    except (RuntimeError, ValueError) as error:
        raise UsageError(
            f"The network cannot take samples of shape {info.input_shape}: {error}. Check num_features, or choose "
            "another backbone: mlp for vectors, cnn1d for signals, a timm name for images."
        ) from error
    if logits.shape != (2, model.num_classes):
        raise UsageError("The backbone must return one vector per sample. End it with pooling or nn.Flatten().")
