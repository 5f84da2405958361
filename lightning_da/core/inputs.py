"""Fits a model to the data that a DataModule describes, and brings batches to its encoder."""

import hashlib
from dataclasses import replace
from functools import cache, partial
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from lightning_da.core.batch import JointBatch, to_device
from lightning_da.core.interface import DataInfo, DataProvider, FeatureExtractor
from lightning_da.core.own_batches import Role, as_inputs, joint_batch
from lightning_da.core.randomness import seeded
from lightning_da.errors import UsageError, some
from lightning_da.networks import Preprocess, evaluating
from lightning_da.networks.inputs import Fields, Inputs, map_tensors, without_rows
from lightning_da.networks.int8 import gains_from_int8, in_int8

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
    if model.frozen is None and not model.trains_on_whole_sets and not info.has_dict_inputs:
        _try_input(model, info)


def adopt_data_info(model: "Method", info: DataInfo) -> None:
    if info.class_names is not None and len(info.class_names) != model.num_classes:
        noun = {"multilabel": "tags", "regression": "values to predict"}.get(model.task.name, "classes")
        count = "data.num_classes" if noun == "classes" else len(info.class_names)
        raise UsageError(
            f"The model has {model.num_classes} outputs, but the data has {len(info.class_names)} {noun} "
            f"({some(info.class_names)}). Pass num_classes={count}."
        )
    model.data_info = info
    model.preprocess = Preprocess(info.image or model.preprocess.image, info.standardizer()).to(model.device)


def encoder_input_shape(model: "Method") -> tuple[int, ...]:
    """The shape of one sample of the model's data, once it is prepared."""
    assert model.data_info is not None
    if model.frozen is not None:
        return (model.backbone_features,)
    if model.data_info.has_dict_inputs:
        return ()
    return tuple(model.prepare(to_device(model.data_info.blank(1), model.device)).shape[1:])


def size_networks(model: "Method", shape: tuple[int, ...]) -> None:
    """Build the networks that depend on the shape of the encoder's inputs."""
    model.input_shape = shape
    # On a stream of their own, so that they are the same whenever they are built, and disturb no other draw.
    with seeded(model.updater.seed, 0, 0):
        model.build_for_inputs(shape)
    model.to(model.device)


def training_batch(model: "Method", batch: Any) -> JointBatch:
    """A loader's batch, with its labels in the form of the model's task."""
    joint = joint_batch(batch, _lone_role(model))
    labels: dict[str, Any] = {}
    for name in ("y_source", "y_labelled"):
        given = getattr(joint, name)
        if given is None:
            continue
        ready = task_labels(model, given, is_checked=isinstance(batch, JointBatch))
        if ready is not given:
            labels[name] = ready
    return replace(joint, **labels) if labels else joint


def task_labels(model: "Method", given: Tensor, is_checked: bool) -> Tensor:
    """Checking values waits for the device, which the batches of our DataModules are spared."""
    if not len(given):
        return model.task.no_labels(0, model.device)
    if given.dtype == torch.float64 and given.device != model.device:  # See `to_device`.
        given = given.float().to(model.device)
    labels = model.task.as_labels(given)
    if not is_checked:
        model.task.check_values(labels)
    return labels


def _lone_role(model: "Method") -> Role | None:
    """What the batch of a single loader stands for, if the method needs no more than one."""
    if model.uses_source:
        return None if model.uses_target or model.needs.target_labels else "source"
    return "labelled_target" if model.needs.target_labels else "target"


def prepared_inputs(model: "Method", x: Any) -> Inputs:
    x = as_inputs(x)
    if isinstance(x, Fields) and model.preprocess.standardize is not None:
        raise UsageError("This model was trained on a table, so it takes one tensor of its numbers.")

    def preprocessed(tensor: Tensor) -> Tensor:
        is_mask = isinstance(x, Fields) and tensor.dtype == torch.uint8 and tensor.ndim != 4
        return tensor if is_mask else model.preprocess(tensor)

    x = map_tensors(preprocessed, x)
    return x if model.frozen is None else model.frozen(x)


def prepared_batch(model: "Method", batch: JointBatch) -> JointBatch:
    """The batch with its inputs ready for the encoder, and without a target that the method must not see."""
    if model.uses_target and not len(batch.x_target):
        raise UsageError(f"{type(model).__name__} needs target data. Give the DataModule a target.")
    if batch.extracted:
        batch = batch if model.uses_target else replace(batch, x_target=without_rows(batch.x_target))
    else:
        batch = _preprocessed_batch(model, batch)
    if model.trains_on_view is None or not len(batch.x_source):
        return batch
    view = model.views.weak if model.trains_on_view == "weak" else model.views.strong
    return replace(batch, x_source=view(batch.x_source))


def _preprocessed_batch(model: "Method", batch: JointBatch) -> JointBatch:
    ready: dict[str, Any] = {
        name: model.prepare(x) for name, x in batch.inputs().items() if name != "x_target" or model.uses_target
    }
    for name in ("x_source", "x_target"):
        if name not in ready:
            ready[name] = without_rows(next(iter(ready.values())))
    return JointBatch(**vars(batch) | ready)


def frozen_extractor(model: "Method", allow_int8: bool = False) -> FeatureExtractor | None:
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

    def extract(x: Inputs) -> Tensor:
        with precision.forward_context():
            return model.prepare(map_tensors(lambda tensor: to_device(tensor, model.device), x)).float().cpu()

    if not (allow_int8 and gains_from_int8(model.frozen, model.device)):
        return FeatureExtractor(extract, digest.hexdigest())
    rounded = cache(partial(in_int8, model.frozen))  # It is made only if some feature is not cached.

    def extract_in_int8(x: Tensor) -> Tensor:
        network = rounded()
        with precision.forward_context():
            # A few images at a time stay in the processor's cache.
            return torch.cat([network(model.preprocess(images)).float() for images in x.split(4)])

    return FeatureExtractor(extract_in_int8, f"{digest.hexdigest()} int8")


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
    if logits.shape != (2, model.num_classes) and model.task.name != "segmentation":
        raise UsageError("The backbone must return one vector per sample. End it with pooling or nn.Flatten().")
