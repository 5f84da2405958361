"""The networks that every method trains: building them, fitting them to the data, and storing them."""

import hashlib
from collections import OrderedDict
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from lightning_da.core.batch import to_device
from lightning_da.core.checkpoint import Header, check_arguments, method_name, read_header, write_header
from lightning_da.core.interface import DataInfo, DataProvider, FeatureExtractor
from lightning_da.core.manual import ManualModule
from lightning_da.errors import UsageError, some
from lightning_da.networks import (
    BUILT_IN,
    SMALL_LAYERS,
    Backbone,
    Dense,
    Frozen,
    Preprocess,
    build_backbone,
    evaluating,
    has_lazy_layers,
)

_LAYERS = {"bottleneck": "fc256 bn relu", "head": "", "discriminator": "fc1024 relu drop fc1024 relu drop"}


class Classifier(ManualModule):
    """Preprocessing, then an `encoder` (backbone and bottleneck), then a `head`.

    Args:
        backbone: A timm name, a built-in name, or a module that maps a batch to (samples, num_features).
            Default: resnet50.tv_in1k; the command line takes one that suits the data.
        num_classes: The number of source classes.
        pretrained: Whether a timm backbone starts from its published weights.
        frozen_backbone: Train only the bottleneck and what follows. Our DataModules then compute the backbone's
            features once and cache them.
        num_features: The output width of your own backbone, unless it has that attribute.
        image_size: The side of the backbone's input, or its (height, width). Default: the data's choice, or else the
            backbone's own.
        bottleneck: Layers after the backbone, such as "fc256 bn relu". Default: as in the paper.
        head: The classifier's hidden layers, in the same notation. Default: as in the paper.
    """

    #: Used where neither the caller nor a built-in backbone says otherwise.
    default_layers: ClassVar[dict[str, str]] = {}
    #: Whether training needs each side's inputs. If not, DataModules leave them out.
    uses_source = uses_target = True
    #: Whether a training batch should hold all samples of both sides, as a frozen backbone's features.
    trains_on_whole_sets = False
    data_info: DataInfo | None
    encoder: nn.Module
    head: nn.Module
    frozen: Frozen | None
    preprocess: Preprocess
    num_classes: int
    num_features: int

    def __init__(
        self,
        *,
        backbone: str | nn.Module | None = None,
        num_classes: int | None = None,
        pretrained: bool = True,
        frozen_backbone: bool = False,
        num_features: int | None = None,
        image_size: int | tuple[int, int] | None = None,
        bottleneck: str | None = None,
        head: str | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        backbone = "resnet50.tv_in1k" if backbone is None else backbone
        # Objects stay out, so that a checkpoint holds plain data and opens without running code.
        objects = {"backbone": backbone, "optimizer": self.optimizer, "schedule": kwargs.get("schedule", "")}
        self.save_hyperparameters(ignore=[name for name, value in objects.items() if not isinstance(value, str)])

        #: The shape of one of the encoder's inputs, once it has trained on any.
        self._input_shape: tuple[int, ...] | None = None
        if (trained := self.trained_model(backbone)) is not None:
            usual_scale = self._take_over(trained)
        else:
            if num_classes is None or num_classes < 2:
                raise UsageError(f"num_classes is {num_classes}. A classifier needs at least two.")
            if frozen_backbone and backbone in BUILT_IN:
                raise UsageError(f"{backbone} has no pretrained weights to freeze. Use a timm backbone, or your own.")
            self.num_classes, built = num_classes, build_backbone(backbone, pretrained, num_features, image_size)
            frozen = frozen_backbone or (self.trains_on_whole_sets and backbone not in BUILT_IN)
            self._build(built, frozen, {"bottleneck": bottleneck, "head": head})
            usual_scale = 0.1 if built.pretrained else 1.0
        if kwargs.get("backbone_lr_scale") is None:
            self.backbone_lr_scale = usual_scale

    def trained_model(self, backbone: str | nn.Module) -> "Classifier | None":
        """A model whose networks this one takes over, in place of building any."""
        return None

    def _take_over(self, trained: "Classifier") -> float:
        self.preprocess, self.frozen, self.data_info = trained.preprocess, trained.frozen, trained.data_info
        self.num_classes, self.num_features = trained.num_classes, trained.num_features
        self.encoder, self.head = trained.deployed()
        self._input_shape = trained._input_shape
        for parameter in (*self.encoder.parameters(), *self.head.parameters()):
            parameter.requires_grad = True  # An averaged model's were frozen.
        return trained.backbone_lr_scale

    def _build(self, built: Backbone, frozen: bool, given: dict[str, str | None]) -> None:
        self.data_info, self.preprocess = None, Preprocess(built.image)
        chosen = {name: layers for name, layers in given.items() if layers is not None}
        self.layers = _LAYERS | self.default_layers | built.layers | (SMALL_LAYERS if frozen else {}) | chosen
        self.frozen = Frozen(built.network) if frozen else None
        parts = OrderedDict() if frozen else OrderedDict(backbone=built.network)
        parts["bottleneck"] = neck = Dense(built.num_features, self.layers["bottleneck"])
        self.num_features = neck.out_features
        self._papers_head = built.head if not chosen else None
        self.encoder, self.head = self.build_model(nn.Sequential(parts), built.network if built.pretrained else None)

    def build_model(self, encoder: nn.Module, pretrained: nn.Module | None) -> tuple[nn.Module, nn.Module]:
        """The encoder and the head, given the usual encoder and the part of it that is pretrained."""
        return encoder, self.build_head()

    def build_head(self) -> nn.Module:
        """A freshly initialised classifier on the encoder's features."""
        if self._papers_head is not None:
            return self._papers_head(self.num_classes)
        return Dense(self.num_features, f"{self.layers['head']} fc{self.num_classes}")

    @property
    def class_names(self) -> list[str]:
        """The name of each output: the training data's, or else its index."""
        return (self.data_info and self.data_info.class_names) or [str(index) for index in range(self.num_classes)]

    def deployed(self) -> tuple[nn.Module, nn.Module]:
        """The encoder and the head that predict."""
        return self.encoder, self.head

    def prepare(self, x: Tensor) -> Tensor:
        """Everything before the encoder: preprocessing and, if it is frozen, the backbone."""
        x = self.preprocess(x)
        return x if self.frozen is None else self.frozen(x)

    def as_source(self) -> AbstractContextManager[None]:
        """A context in which inputs are treated as source data."""
        return nullcontext()

    def feature_extractor(self) -> FeatureExtractor | None:
        if self.frozen is None:
            return None
        precision = self.trainer.precision_plugin
        # Each image's own fingerprint covers its range of values, and features are never mirrored.
        image = replace(self.preprocess.image, mirror=False, pixel_range=None, known_ranges=())
        scaling = self.data_info and (self.data_info.mean, self.data_info.scale, self.data_info.missing_codes)
        digest = hashlib.sha256(f"{self.frozen!r} {image} {scaling} {precision.precision} {self.device.type}".encode())
        for tensor in (*self.preprocess.buffers(), *self.frozen.state_dict().values()):
            digest.update(tensor.cpu().reshape(-1).view(torch.uint8).numpy().data)

        def extract(x: Tensor) -> Tensor:
            with precision.forward_context():
                return self.prepare(to_device(x, self.device)).float().cpu()

        return FeatureExtractor(extract, digest.hexdigest())

    def setup(self, stage: str) -> None:
        if stage == "fit" and not self.training:  # `load` returns eval mode, and Lightning would keep it.
            self.train()
        if stage == "fit" and self.trainer.checkpoint_callbacks:  # Better now than after an epoch.
            self.check_savable()
        data = getattr(self.trainer, "datamodule", None)
        if self.data_info is None and isinstance(data, DataProvider):
            info = data.describe(self.preprocess.image)
            if info.mean is not None and self._input_shape is not None:
                raise UsageError(
                    "This model was trained on your own loader, and Tables would scale its inputs differently. "
                    "Give it your prepared tensors through DomainDataModule."
                )
            self._adopt(replace(info, num_sources=len(data.parts["source"])))
            self._try_input(info)
        if self.trainer.world_size > 1 and has_lazy_layers(self):
            raise UsageError("The backbone's input width is not known yet. Call the model on one batch before fit.")

    def check_savable(self) -> None:
        """Refuse a model that a checkpoint should not, or could not, hold."""
        check_arguments(dict(self.hparams))

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        self.check_savable()
        super().on_save_checkpoint(checkpoint)
        checkpoint[self.CHECKPOINT_HYPER_PARAMS_KEY] = self._stored_arguments()

    def write_run_state(self, checkpoint: dict[str, Any]) -> None:
        super().write_run_state(checkpoint)
        write_header(checkpoint, Header(method_name(type(self)), self.data_info, self.preprocess.image.crop))

    def _stored_arguments(self) -> dict[str, Any]:
        # The weights are in the checkpoint, so whoever opens it needs no download.
        return {**self.hparams, "pretrained": False, "backbone_lr_scale": self.backbone_lr_scale}

    def read_run_state(self, checkpoint: dict[str, Any]) -> None:
        name, data_info, crops = read_header(checkpoint)
        if name != method_name(type(self)):
            raise UsageError(f"The checkpoint is of {name}, not {type(self).__name__}. Open it with load(path).")
        super().read_run_state(checkpoint)
        self.preprocess.image = replace(self.preprocess.image, crop=crops)
        if data_info is not None:
            self._adopt(data_info)

    def _adopt(self, info: DataInfo) -> None:
        if info.class_names is not None and len(info.class_names) != self.num_classes:
            raise UsageError(
                f"The model has {self.num_classes} outputs, but the data has {len(info.class_names)} classes "
                f"({some(info.class_names)}). Pass num_classes=data.num_classes."
            )
        self.data_info = info
        self.preprocess = Preprocess(info.image or self.preprocess.image, info.standardizer()).to(self.device)

    def _try_input(self, info: DataInfo) -> None:
        """Check that the backbone suits the data, and give lazy layers their size before DDP copies them."""
        if self.frozen is not None:  # A pass would cost more than a whole run on cached features.
            return
        try:
            with torch.no_grad(), evaluating(self):
                shape = self.head(self.encoder(self.prepare(to_device(info.blank(2), self.device)))).shape
        except (RuntimeError, ValueError) as error:
            raise UsageError(
                f"The network cannot take samples of shape {info.input_shape}: {error}. Check num_features, or choose "
                "another backbone: mlp for vectors, cnn1d for signals, a timm name for images."
            ) from error
        if shape != (2, self.num_classes):
            raise UsageError("The backbone must return one vector per sample. End it with pooling or nn.Flatten().")
