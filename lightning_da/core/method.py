"""The base class of all methods."""

import inspect
import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from copy import deepcopy
from typing import Any, ClassVar, Literal, Self, cast

import numpy as np
import torch
from lightning import LightningModule
from torch import Tensor, nn
from torch.optim import Optimizer
from torchmetrics import Metric, MetricCollection

from lightning_da import losses, ranks, schedules
from lightning_da.core import checkpoint as stored
from lightning_da.core import frozen_weights, inputs, pixel_outputs
from lightning_da.core.arguments import OptimizerChoice, ScheduleChoice, full_signature, object_arguments
from lightning_da.core.assembly import LAST_LINEAR, Parts, assemble, take_over
from lightning_da.core.batch import Activations, EvalBatch, JointBatch, Outputs, Pair, explaining_single_rows
from lightning_da.core.compiling import compile_backbones, narrow_compilation
from lightning_da.core.evaluation import Evaluation, loader_name
from lightning_da.core.extra_terms import SharedStep, build_terms
from lightning_da.core.hooks import keep_base_hooks
from lightning_da.core.interface import DataInfo, DataProvider, FeatureExtractor
from lightning_da.core.needs import Needs
from lightning_da.core.optimizers import Recipe
from lightning_da.core.own_batches import eval_batch
from lightning_da.core.pixel_assembly import assemble_for_pixels
from lightning_da.core.resuming import forget_foreign_paths
from lightning_da.core.sync_batch_norm import sync_new_layers
from lightning_da.core.trainer_checks import averages_weights, is_handing_back, prepare_to_fit
from lightning_da.core.updater import Updater, cannot_accumulate
from lightning_da.errors import UsageError
from lightning_da.networks import Frozen, Preprocess, has_lazy_layers
from lightning_da.networks.batch_norm import SourceStatistics, batch_norms, statistics_held
from lightning_da.networks.inputs import Inputs, joined, sample_shape
from lightning_da.networks.segmenters import is_segmenter_name
from lightning_da.tasks import Segmentation, Task, TaskName, task_named
from lightning_da.terms import Term, adversary
from lightning_da.views import Views


class Method(LightningModule):
    """A domain adaptation method: preprocessing, then an `encoder` (backbone and bottleneck), then a `head`.

    A subclass builds its extra networks in `__init__`. Most then override `penalty`, and those with several updates
    in a step override `adapt`.

    Args:
        backbone: A timm name, siglip2, a built-in name, or a module that returns vectors, tokens or a feature map.
            Default: resnet50.tv_in1k; the command line takes one that suits the data. For segmentation it is "unet",
            a decoder and a timm name such as "fpn/resnet18.tv_in1k", or a module that returns a map.
        num_classes: The number of source classes, of tags, or of values to predict. Regression defaults to one.
        task: What a label is: one class ("multiclass", the default), several ("multilabel"), numbers ("regression"),
            or a mask ("segmentation", the default with a backbone such as "unet").
        pretrained: Whether a timm backbone starts from its published weights.
        frozen_backbone: Train only the bottleneck and what follows. Our DataModules then compute the backbone's
            features once and cache them.
        lora_rank: Keep the backbone's weights, and train adapters of this rank beside them (LoRA), such as 8.
        trainable_blocks: Train only so many of the backbone's last blocks, or with `lora_rank` adapt only those.
        save_frozen_weights: Whether a checkpoint holds the pretrained weights that those three arguments keep fixed.
            Without them it is small, and `load` takes them from the same backbone.
        num_features: The output width of your own backbone, unless it has that attribute.
        image_size: The side of the backbone's input, or its (height, width). Default: the data's choice, or else the
            backbone's own.
        bottleneck: A module after the backbone, or layers such as "fc256 bn relu". Default: as in the paper, or none
            before a head of your own.
        head: A module from features to logits, or the classifier's hidden layers in the same notation, or
            "last_linear" to split a trained network that is given as the backbone. Default: as in the paper.
        class_names: The name of each output of a head that is trained already. Default: the data's classes.
        loss: Your own loss on (outputs, labels), in place of the cross-entropy, or of Huber's for regression.
            In a mask it gets −100 for an ignored pixel.
        label_smoothing: The share of each label that the cross-entropy spreads over all classes.
        balance_classes: Whether each class weighs the same in the source's loss, however rare it is.
        standardize_labels: For regression, whether the head and the loss work on standardised values. Predictions and
            metrics are in the labels' units either way. Default: yes, unless your own head ends in an activation.
        metrics: Further torchmetrics on (outputs, labels), which validation and test log by name.
        batch_norm: "joint" passes both domains through the network as one batch, so that they share BatchNorm
            statistics. "separate" normalises each domain by its own, in training and afterwards. Default: as in the
            method's paper.
        optimizer: SGD with Nesterov or plain momentum, Adam, AdamW, or an optimizer's class or any function from
            parameter groups to one. That keeps its own `lr`, `momentum` and `weight_decay`, unless they are given here.
            Default: "nesterov", but for segmentation "adamw" at a rate of 0.003.
        lr: Learning rate of new layers. Default: 0.01 for SGD, and 0.001 for Adam and AdamW.
        backbone_lr_scale: The backbone's rate as a share of `lr`. Default: 1, but 0.1 for a pretrained timm or
            Hugging Face model, or 0.02 for such a model at Adam's default rate.
        layer_decay: Each of the backbone's blocks learns at this share of the next one's rate, such as 0.75.
        momentum: SGD's momentum, or Adam's first beta. Default: 0.9.
        weight_decay: Default: 0.0005.
        decay_norms: Whether the weight decay also applies to biases and norms. Default: yes, except with "adamw".
        schedule: How the rate decays: a name, or a function from progress in [0, 1] to a factor. Default: "inverse",
            but "cosine" for segmentation.
        schedule_steps: The number of steps that schedules, ramps and stages span. Default: the whole run.
        warmup_steps: The rate rises from zero over so many steps at the start of each stage.
        accumulate_batches: One step averages the gradients of so many batches. It needs a method with one update.
        max_grad_norm: Clip the gradient of each update to this norm.
        target_losses: Further terms on the target and their weights, from "entropy", "mcc", "teacher" and "vat",
            as in {"mcc": 1.0}. They join the first update of each batch that trains the encoder.
        terms: Modules of `lightning_da.terms`, which join the same update.
        views: Your own weak and strong views, for a method or a term that uses them. Default: those for the inputs.
        source_view: Train on this view of the source, as augmentation.
        labelled_weight: The weight of the loss on labelled target samples, if the batches have any. It joins the same
            update. Default: 1, but 0 for SourceOnly.
        unknown_threshold: Predict "unknown" where the best class has a lower probability than this.
        gather_statistics: Whether distances between distributions use the batches of all devices together, so that
            several devices equal one with their total batch.
        compile_networks: Whether `fit` compiles the backbone with `torch.compile`. The updates around it stay eager.
    """

    needs: ClassVar[Needs] = Needs()
    #: Arguments that name a file to open. They are never taken from a checkpoint, which may be a stranger's.
    file_arguments: ClassVar[tuple[str, ...]] = ()
    #: Used where neither the caller nor a built-in backbone says otherwise.
    default_layers: ClassVar[dict[str, str]] = {}
    default_task: TaskName = "multiclass"
    default_batch_norm: Literal["joint", "separate"] = "joint"
    default_labelled_weight = 1.0
    #: Whether training needs each side's inputs. If not, DataModules leave them out.
    uses_source = True
    uses_target = True
    #: Whether `penalty` reads the target's logits. If not, they are computed only where BatchNorm needs them.
    uses_target_outputs = True
    #: Whether `adapt` calls `update` more than once.
    has_several_updates = False
    #: Whether a training batch should hold all samples of both sides, as a frozen backbone's features.
    trains_on_whole_sets = False
    #: Whether the logits have a last column for "unknown".
    predicts_unknown = False
    #: The shares of the run at which one stage ends and the next begins. Schedules restart with each stage.
    stage_boundaries: Sequence[float] = ()

    encoder: nn.Module
    head: nn.Module
    task: Task
    frozen: Frozen | None
    preprocess: Preprocess
    correction: Tensor | None
    data_info: DataInfo | None
    num_classes: int
    num_features: int
    backbone_features: int
    layers: dict[str, str]
    new_head: Callable[[], nn.Module]
    has_own_head: bool

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        cls.__signature__ = full_signature(cls)  # type: ignore[attr-defined]
        keep_base_hooks(cls, Method)

    def __init__(
        self,
        *,
        backbone: str | nn.Module | None = None,
        num_classes: int | None = None,
        task: TaskName | None = None,
        pretrained: bool = True,
        frozen_backbone: bool = False,
        lora_rank: int | None = None,
        trainable_blocks: int | None = None,
        save_frozen_weights: bool = True,
        num_features: int | None = None,
        image_size: int | tuple[int, int] | None = None,
        bottleneck: str | nn.Module | None = None,
        head: str | nn.Module | None = None,
        class_names: list[str] | None = None,
        loss: nn.Module | Callable[[Tensor, Tensor], Tensor] | None = None,
        label_smoothing: float = 0.0,
        balance_classes: bool = False,
        standardize_labels: bool | None = None,
        metrics: dict[str, Metric] | MetricCollection | None = None,
        batch_norm: Literal["joint", "separate"] | None = None,
        optimizer: OptimizerChoice | None = None,
        lr: float | None = None,
        backbone_lr_scale: float | None = None,
        layer_decay: float | None = None,
        momentum: float | None = None,
        weight_decay: float | None = None,
        decay_norms: bool | None = None,
        schedule: ScheduleChoice | None = None,
        schedule_steps: int | None = None,
        warmup_steps: int = 0,
        accumulate_batches: int = 1,
        max_grad_norm: float | None = None,
        target_losses: dict[str, float] | None = None,
        terms: list[Term] | None = None,
        views: Views | None = None,
        source_view: Literal["weak", "strong"] | None = None,
        labelled_weight: float | None = None,
        unknown_threshold: float | None = None,
        gather_statistics: bool = False,
        compile_networks: bool = False,
    ) -> None:
        super().__init__()
        self.automatic_optimization = False
        trained = self.trained_model(backbone)
        implied = "segmentation" if is_segmenter_name(backbone) else self.default_task
        task_type = task_named(task or (trained.task.name if trained else implied))
        self.needs.check_task(type(self).__name__, task_type.name)
        backbone = task_type.default_backbone if backbone is None else backbone
        # Objects stay out, so that a checkpoint holds plain data and opens without running code.
        #: The arguments that `load` must be given again.
        self.object_arguments = object_arguments(inspect.currentframe())
        self.save_hyperparameters(ignore=self.object_arguments)
        recipe = Recipe(
            optimizer=optimizer or task_type.default_optimizer,
            lr=task_type.default_lr if optimizer is None and lr is None else lr,
            backbone_lr_scale=backbone_lr_scale,
            layer_decay=layer_decay,
            momentum=momentum,
            weight_decay=weight_decay,
            decay_norms=decay_norms,
            schedule=schedule,
            schedule_steps=schedule_steps,
            warmup_steps=warmup_steps,
            accumulate_batches=accumulate_batches,
            max_grad_norm=max_grad_norm,
            default_schedule=task_type.default_schedule,
        )
        if accumulate_batches > 1 and self.has_several_updates:
            raise cannot_accumulate(self)
        self.updater = Updater(self, recipe)
        self._evaluation = Evaluation(self, metrics)

        #: The shape of one of the encoder's inputs, once it has trained on any.
        self.input_shape: tuple[int, ...] | None = None
        task_settings = {
            "loss": loss,
            "label_smoothing": label_smoothing,
            "balance_classes": balance_classes,
            "standardize_labels": standardize_labels,
        }
        parts = Parts(
            backbone=backbone,
            bottleneck=bottleneck,
            head=head,
            num_classes=num_classes,
            num_features=num_features,
            image_size=image_size,
            pretrained=pretrained,
            frozen_backbone=frozen_backbone,
            lora_rank=lora_rank,
            trainable_blocks=trainable_blocks,
        )
        if trained is not None:
            if trained.task.name != task_type.name:
                raise UsageError(f"The checkpoint's task is {trained.task.name}. Leave task={task!r} out.")
            take_over(self, trained, parts, task_settings)
        elif task_type is Segmentation:
            assemble_for_pixels(self, parts, task_settings)
        else:
            assemble(self, parts, task_type, task_settings)
        #: Of the frozen weights as they were built, if checkpoints leave them out.
        self.frozen_fingerprint = None if save_frozen_weights else frozen_weights.first_fingerprint(self, parts)
        #: The layers that the user has put in eval mode, where they stay.
        self.layers_in_eval_mode = [name for name, layer in self.named_modules() if not layer.training]
        self.is_trained_elsewhere = head == LAST_LINEAR
        if class_names is not None and len(class_names) != self.num_classes:
            raise UsageError(f"There are {len(class_names)} class_names for {self.num_classes} outputs.")
        self.given_class_names = None if class_names is None else [str(name) for name in class_names]
        self.needs.check_networks(type(self).__name__, self.encoder, self.head)

        if unknown_threshold is not None and (self.predicts_unknown or not 0 < unknown_threshold < 1):
            raise UsageError("unknown_threshold must be between 0 and 1, and is for methods with no rule of their own.")
        if unknown_threshold is not None and self.task.name != "multiclass":
            raise UsageError(f"unknown_threshold is for one class a sample, and the task is {self.task.name}.")
        self.unknown_threshold = unknown_threshold
        self.predicts_unknown = self.predicts_unknown or unknown_threshold is not None
        self.register_buffer("correction", None, persistent=False)

        policy = batch_norm or self.default_batch_norm
        if policy not in ("joint", "separate"):
            raise UsageError(f"batch_norm is {policy!r}. Choose joint or separate.")
        has_batch_norm = bool(batch_norms(self.encoder, self.head))
        self._shares_statistics = has_batch_norm and policy == "joint"
        is_separate = has_batch_norm and policy == "separate" and self.uses_target
        self.source_statistics = SourceStatistics(self.encoder, self.head) if is_separate else None

        self.terms = build_terms(target_losses or {}, terms or [], self.task.name, gather_statistics)
        for term in self.terms:
            cast(Term, term).join(nn.Sequential(self.encoder, self.head))
        self.uses_target = self.uses_target or bool(self.terms)
        if source_view not in (None, "weak", "strong"):
            raise UsageError(f"source_view is {source_view!r}. Choose weak or strong.")
        if views is not None and not (self.needs.views or source_view or any(t.needs_views for t in self.terms)):
            raise UsageError(f"{type(self).__name__} makes no views. Add source_view or a teacher, or leave them out.")
        self.trains_on_view = source_view
        self.views = views or self.task.default_views()
        self.labelled_weight = self.default_labelled_weight if labelled_weight is None else labelled_weight
        self.gather_statistics = gather_statistics
        self.compile_networks = compile_networks
        #: The step whose extra terms have not joined an update yet.
        self._waiting: list[SharedStep] = []

    @classmethod
    def from_model(cls, model: nn.Module, **arguments: Any) -> Self:
        """Adapt a copy of a classifier that was trained elsewhere. It predicts as before until it trains.

        The copy is split before its last linear layer. `arguments` are the method's others, such as `class_names`.
        """
        return cls(backbone=model, head=LAST_LINEAR, **arguments)

    # What a method overrides

    def penalty(self, a: Activations) -> Tensor:
        """The weighted terms that the method adds to the source's loss."""
        raise NotImplementedError(f"{type(self).__name__} must override penalty or adapt.")

    def adapt(self, batch: JointBatch) -> None:
        """Train on one batch, by calling `update` once or more. The inputs are ready for the encoder."""
        a = self.activations(batch)
        self.update(self.source_loss(a.outputs.source, a.y_source) + self.penalty(a))

    def build_model(self, encoder: nn.Module, pretrained: nn.Module | None) -> tuple[nn.Module, nn.Module]:
        """The encoder and the head, given the usual encoder and the part of it that is pretrained."""
        return encoder, self.build_head()

    def build_head(self) -> nn.Module:
        """A freshly initialised classifier on the encoder's features."""
        return self.new_head()

    def build_for_inputs(self, shape: tuple[int, ...]) -> None:
        """Build any networks that depend on the shape of the encoder's inputs. Called once, before the first batch."""

    def trained_model(self, backbone: str | nn.Module | None) -> "Method | None":
        """A model whose networks this one takes over, in place of building any."""
        return None

    def begin_stage(self) -> None:
        """Called before the first batch of each stage but the first, with all ranks holding the same state."""

    def lr_scale(self, network: str) -> float:
        """The method's own factor on the rate of a network, which is known by its attribute's name or as "backbone"."""
        return 1.0

    def inference_networks(self) -> tuple[nn.Module, nn.Module]:
        """The encoder and the head that predict."""
        return self.encoder, self.head

    def unknown_odds(self, features: Tensor, logits: Tensor) -> Tensor:
        """The log odds of "unknown" against each sample's best class."""
        assert self.unknown_threshold is not None
        others = logits.scatter(1, logits.argmax(1, keepdim=True), -torch.inf).logsumexp(1)
        return others - logits.amax(1) + math.log(self.unknown_threshold / (1 - self.unknown_threshold))

    def solution(self) -> dict[str, Any] | None:
        """Plain data that the method has fitted besides its `state_dict`. `take_solution` gets it back."""
        return None

    def take_solution(self, solution: dict[str, Any]) -> None:
        raise NotImplementedError

    def check_savable(self) -> None:
        """Refuse a model that a checkpoint should not, or could not, hold."""
        stored.check_arguments(dict(self.hparams))

    # What a method states its updates with

    @property
    def stage(self) -> int:
        return self.updater.stage

    @property
    def progress(self) -> float:
        """How far the current stage has come, from 0 to 1."""
        return self.updater.progress

    @property
    def ramp(self) -> float:
        """The usual weight of an alignment term, which rises from 0 to 1 over the stage."""
        return schedules.ramp(self.updater.progress)

    def update(self, loss: Tensor, *networks: nn.Module) -> None:
        """Take one optimizer step on `loss` for these networks alone, or for all if none is named.

        It frees the graph between the loss and those networks. Every rank must make the same calls.
        """
        if self._waiting and (not networks or not set(networks).isdisjoint(self.encoder.modules())):
            loss = sum(self._waiting.pop().losses(), loss)
            networks = networks and (*networks, self.terms)
        for step in self._waiting:
            step.forget_outputs()
        self.updater.update(loss, networks)

    def climb(self, loss: Tensor, radius: float, *networks: nn.Module) -> None:
        """Make the next `update` sharpness-aware: it takes its gradient at the weights so far up `loss`."""
        self.updater.climb(loss, radius, networks)
        for step in self._waiting:
            step.forget_passes()

    def track(self, name: str, value: Tensor) -> Tensor:
        """Log a scalar under `name`, stop the run if it is not finite, and return it."""
        self.updater.track(name, value)
        return value

    def activations(self, batch: JointBatch) -> Activations:
        features = self.both(self.encoder, batch.x_source, batch.x_target)
        outputs = self.both(self.head, *features, only=None if self.uses_target_outputs else "source")
        return Activations(features, outputs, batch.y_source)

    def both(
        self,
        network: Callable[[Tensor], Tensor],
        source: Inputs,
        target: Inputs,
        only: Literal["source", "target"] | None = None,
    ) -> Pair:
        """Pass both domains through the encoder, the head or both, as `batch_norm` says.

        With `only`, the other domain is skipped unless it shapes the batch statistics; its output then has no rows.
        """
        if self._shares_statistics or (self.source_statistics is None and only is None):
            result = Pair(*network(joined([source, target])).split([len(source), len(target)]))
        elif only == "target":
            output = network(target)
            result = Pair(output[:0], output)
        else:
            with self.as_source():
                output = network(source)
            result = Pair(output, output[:0] if only == "source" else network(target))
        for step in self._waiting:
            step.take_pass(network, target, result)
        return result

    def target_views(self, batch: JointBatch) -> tuple[Inputs, Inputs]:
        """A weak and a strong view of the target. If the batch brings two views, it is those, in that order."""
        return batch.x_target.chunk(2) if batch.target_views == 2 else self.views(batch.x_target)

    def as_source(self) -> AbstractContextManager[None]:
        """A context in which inputs are treated as source data."""
        if self.source_statistics is None:
            return nullcontext()
        networks = (self.encoder, self.head) if self.training else self.inference_networks()
        return self.source_statistics.swapped_into(*networks)

    def pooled(self, *batches: Tensor, always: bool = False) -> tuple[Tensor, ...]:
        """The rows of all devices, with gradients, if `gather_statistics` asks for them or they are `always` needed."""
        return tuple(map(ranks.gather_rows, batches)) if always or self.gather_statistics else batches

    def source_loss(self, logits: Tensor, labels: Tensor, weights: Tensor | None = None) -> Tensor:
        """The loss on the source's labels, logged with any accuracy."""
        for name, score in self.task.training_scores(logits, labels).items():
            self.track(f"train/source_{name}", score)
        return self.track("loss/source", self.task.loss(logits, labels, weights))

    def smoothness(
        self, network: Callable[[Tensor], Tensor], x: Tensor, logits: Tensor, radius: float | None = None
    ) -> Tensor:
        """The virtual adversarial loss, whose perturbed passes leave BatchNorm's running statistics alone."""
        with statistics_held(self.encoder, self.head):
            return losses.virtual_adversarial_loss(network, x, logits, radius)

    def build_discriminator(self, layers: str | nn.Module | None, in_features: int | None = None) -> nn.Module:
        """A network that gives one logit per sample: the user's, or one with these hidden layers or the default."""
        if any(layers is network for network in self.modules()):
            layers = deepcopy(layers)
        chosen = self.layers["discriminator"] if layers is None else layers
        return adversary.build_discriminator(chosen, in_features or self.num_features)

    def discriminate(
        self, discriminator: Callable[[Tensor], Tensor], source: Tensor, target: Tensor, name: str = "discriminator"
    ) -> Pair:
        """Each domain's logits, with the discriminator's accuracy logged."""
        return Pair(*adversary.discriminate(discriminator, source, target, self.track, name))

    def adversarial_loss(
        self,
        discriminator: Callable[[Tensor], Tensor],
        source: Tensor,
        target: Tensor,
        reversal: float,
        source_weights: Tensor | None = None,
        target_weights: Tensor | None = None,
    ) -> Tensor:
        """L_domain(D(R_λ(·))), logged. D descends it, and what lies before D ascends it λ times as fast."""
        weights = (source_weights, target_weights)
        return adversary.adversarial_loss(discriminator, source, target, reversal, self.track, *weights)

    # Prediction

    @property
    def class_names(self) -> list[str]:
        """The name of each output: the training data's, or else its index."""
        names = (self.data_info and self.data_info.class_names) or self.given_class_names
        return names or [str(index) for index in range(self.num_classes)]

    @property
    def output_names(self) -> list[str]:
        """The class names, and then a name for "unknown" if the model predicts it."""
        if not self.predicts_unknown:
            return list(self.class_names)
        is_taken = "unknown" in map(str.casefold, self.class_names)
        return [*self.class_names, "unknown (no source class)" if is_taken else "unknown"]

    def predict(self, data: Any) -> np.ndarray:
        """Each sample's class, its row of 0s and 1s for tags, or its values, in eval mode and in the data's order.

        For segmentation it is each image's mask of class indices, at the image's own size.

        Args:
            data: A DataFrame, an array, a tensor or a dict of them, a Dataset, a DataLoader, one image or a list of
                them, or the path of a table, an image, a folder or a list of images.
        """
        from lightning_da.workflows.prediction import answers_for  # It reads files, which lie above this class.

        return answers_for(self, data)

    def predict_proba(self, data: Any) -> np.ndarray:
        """A row for each sample, with the probability of each of `output_names`. `data` is as for `predict`."""
        from lightning_da.workflows.prediction import predictions_for

        self.task.check_probabilities()
        return self.task.probabilities(predictions_for(self, data).values).numpy()

    def forward(self, x: Tensor | Mapping[str, Tensor]) -> Tensor:
        """Logits or values for raw inputs: uint8 images, a table's numbers, or what is ready for the backbone."""
        if isinstance(self.task, Segmentation) and isinstance(x, Tensor):
            return pixel_outputs.logits_at_own_size(self, x)
        encoder, _ = self.inference_networks()
        return self.classify(encoder(self.prepare(x)))

    def prepare(self, x: Inputs) -> Inputs:
        """Everything before the encoder: preprocessing and, if it is frozen, the backbone."""
        return inputs.prepared_inputs(self, x)

    def classify(self, features: Tensor, corrected: bool = True) -> Tensor:
        """Values or logits for the encoder's features, with any correction for label shift and any "unknown"."""
        _, head = self.inference_networks()
        return self.completed(features, head(features), corrected)

    def completed(self, features: Tensor, outputs: Tensor, corrected: bool = True) -> Tensor:
        """The same for outputs that the head has given already."""
        logits = self.task.predictions(outputs)
        if self.correction is not None and corrected:
            logits = logits * self.correction[0] + self.correction[1]
        if not self.predicts_unknown:
            return logits
        logits = logits.float()
        unknown = logits.amax(1) + self.unknown_odds(features, logits)
        return torch.cat([logits, unknown[:, None]], dim=1)

    def outputs(self, batch: Any, domain: str) -> Outputs:
        """Features and logits for an evaluation batch of this domain."""
        x, y, rows, is_extracted = eval_batch(batch)
        if y is None:
            y = self.task.no_labels(len(x), self.device)
        y = self.task.scored_labels(inputs.task_labels(self, y, is_checked=isinstance(batch, EvalBatch)))
        if not len(x):  # A rank whose share is empty.
            features = torch.empty(0, self.num_features, device=self.device)
            if isinstance(self.task, Segmentation):
                return Outputs(domain, features, y.to(torch.uint8), y, rows)
            return Outputs(domain, features, features.new_empty(0, len(self.output_names)), y, rows)
        with self.as_source() if domain == "source" else nullcontext():
            if isinstance(self.task, Segmentation):
                features, masks = pixel_outputs.features_and_masks(self, x)
                return Outputs(domain, features, masks, pixel_outputs.labels_for_masks(y, masks), rows)
            encoder, _ = self.inference_networks()
            features = encoder(x if is_extracted else self.prepare(x))
            logits = self.classify(features, corrected=domain != "source")
        return Outputs(domain, features.float(), logits.float(), y, rows)

    def correct_logits(self, scale: float, offsets: Tensor) -> None:
        """From now on predict with `scale` · logits + `offsets`. Training again undoes it."""
        with torch.inference_mode(False):  # As during `test`. Such a tensor would break any later backward pass.
            self.correction = torch.stack([torch.full_like(offsets, scale), offsets]).float().to(self.device)

    def feature_extractor(self) -> FeatureExtractor | None:
        """The frozen backbone, so that a DataModule can compute its features once."""
        return inputs.frozen_extractor(self)

    # Lightning's hooks

    @property
    def lr(self) -> float | None:
        """The rate of new layers, which Lightning's `lr_find` sets."""
        return self.updater.recipe.base_lr

    @lr.setter
    def lr(self, value: float) -> None:
        self.updater.recipe.lr = value

    @property
    def batches_done(self) -> int:
        """Where a DataModule's stream of batches stands."""
        return self.updater.batches_done

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        for name in self.layers_in_eval_mode:
            self.get_submodule(name).training = False
        return self

    def configure_callbacks(self) -> list[Any]:
        # The only hook before Lightning's own check, whose advice does not apply here.
        if self.trainer.state.fn == "fit":
            prepare_to_fit(self.trainer, self)
            if averages_weights(self.trainer):  # Such a callback copies the model before its `setup`.
                self.setup("fit")
        return []

    def setup(self, stage: str) -> None:
        if stage == "fit" and not self.training:  # `load` returns eval mode, and Lightning would keep it.
            self.train()
        if stage == "fit" and self.trainer.checkpoint_callbacks:  # Better now than after an epoch.
            self.check_savable()
        data = getattr(self.trainer, "datamodule", None)
        if isinstance(data, DataProvider):
            data.use_task(self.task.name)
            if self.data_info is None:
                inputs.meet_data(self, data)
            if stage == "fit" and self.input_shape is None:
                inputs.size_networks(self, inputs.encoder_input_shape(self))
        if self.trainer.world_size > 1 and has_lazy_layers(self):
            raise UsageError("The backbone's input width is not known yet. Call the model on one batch before fit.")
        narrow_compilation(self)

    def configure_optimizers(self) -> Any:
        return self.updater.recipe.build_optimizer(self)

    def on_fit_start(self) -> None:
        self.updater.meet_optimizer()

    def training_step(self, batch: Any, batch_idx: int) -> Tensor | None:
        if self.updater.is_new_fit():
            self._start_fit()
        joint_batch = inputs.training_batch(self, batch)
        with self.updater.step(batch_idx), explaining_single_rows(joint_batch):
            self.train_on(joint_batch)
        return self.updater.loss

    def train_on(self, batch: JointBatch) -> None:
        """One step on a batch of raw inputs."""
        batch = inputs.prepared_batch(self, batch)
        self.needs.check_batch(type(self).__name__, batch)
        if self.input_shape is None:
            inputs.size_networks(self, sample_shape(next(iter(batch.inputs().values()))))
            sync_new_layers(self, self.trainer.strategy)
            self.updater.adopt_new_networks()
        labels = batch.y_source if len(batch.y_source) else batch.y_labelled
        # A later stage may leave the head as it is, so the labels' scale must stay too.
        if labels is not None and (self.stage == 0 or self.is_trained_elsewhere):
            self.task.observe(labels, self.head if self.is_trained_elsewhere else None)
        if self.terms or (self.labelled_weight and batch.x_labelled is not None):
            self._waiting.append(SharedStep(self, batch))
        try:
            self.adapt(batch)
        finally:
            self._waiting.clear()

    def backward(self, loss: Tensor, *args: Any, **kwargs: Any) -> None:
        super().backward(loss, *args, **kwargs)
        self.updater.finish_backward()  # So that `on_after_backward` sees the ranks' mean, as under DDP.

    def on_before_optimizer_step(self, optimizer: Optimizer) -> None:
        self.updater.clip_gradients(optimizer)

    def on_validation_start(self) -> None:
        self.updater.history.check()
        ranks.broadcast_buffers(self)

    def on_train_end(self) -> None:
        self.updater.history.drain()
        ranks.broadcast_buffers(self)

    def validation_step(self, batch: Any, batch_idx: int, dataloader_idx: int = 0) -> Outputs:  # type: ignore[override]
        return self._evaluation.count(self.outputs(batch, loader_name(self.trainer, dataloader_idx)))

    def test_step(self, batch: Any, batch_idx: int, dataloader_idx: int = 0) -> Outputs:  # type: ignore[override]
        return self._evaluation.count(self.outputs(batch, loader_name(self.trainer, dataloader_idx)))

    def predict_step(self, batch: Any, batch_idx: int, dataloader_idx: int = 0) -> Outputs:
        return self.outputs(batch, loader_name(self.trainer, dataloader_idx))

    def on_validation_epoch_end(self) -> None:
        self._evaluation.finish("val")

    def on_test_epoch_end(self) -> None:
        self._evaluation.finish("test")

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        stored.save(self, checkpoint)

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        stored.read_state(self, checkpoint)
        if self._trainer is not None:
            forget_foreign_paths(checkpoint, self.trainer)

    def state_dict(self, *args: Any, **kwargs: Any) -> Any:
        """A forked or spawned rank hands only this back to the user's process, so there the run's state joins it."""
        state = super().state_dict(*args, **kwargs)
        if is_handing_back(self._trainer):
            stored.write_state(self, state.setdefault(stored.HANDED_BACK, {}))
        return state

    def load_state_dict(self, state_dict: Mapping[str, Any], strict: bool = True, assign: bool = False) -> Any:
        if stored.HANDED_BACK in state_dict:
            stored.read_state(self, state_dict[stored.HANDED_BACK])
        return super().load_state_dict(state_dict, strict, assign)

    def _start_fit(self) -> None:
        self.updater.start_fit()
        self.correction = None
        if self.compile_networks:
            compile_backbones(self)
