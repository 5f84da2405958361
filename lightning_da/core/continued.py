"""The base of the methods that start from a trained model."""

import json
from pathlib import Path

from torch import Tensor, nn

from lightning_da.core.arguments import SharedArguments, Unpack
from lightning_da.core.batch import JointBatch
from lightning_da.core.checkpoint import method_name
from lightning_da.core.method import Method
from lightning_da.core.restoring import plain_arguments, rebuild, restore
from lightning_da.core.updater import Updater
from lightning_da.errors import UsageError
from lightning_da.networks import without_dropout
from lightning_da.networks.inputs import Inputs


class ContinuedArguments(SharedArguments, total=False):
    checkpoint: str | Path | None
    pretrain_fraction: float
    adapt_lr_scale: float
    origin: str | None


class Continued(Method):
    """Goes on from a checkpoint, from the network given to `from_model`, or else from a first stage on the source.

    Args:
        checkpoint: The trained model. Its network and preprocessing replace `backbone` and the arguments beside it,
            except that your own backbone is passed in again.
        pretrain_fraction: Without a checkpoint, the share of the run that trains on the source.
        adapt_lr_scale: The rate after that, as a share of `lr`.
        origin: How to rebuild the checkpoint's network. It is filled in, so that the new checkpoint stands alone.
    """

    file_arguments = ("checkpoint",)
    #: Takes the steps that need no Trainer, once there has been one.
    online_updater: Updater | None = None

    def __init__(
        self,
        *,
        checkpoint: str | Path | None = None,
        pretrain_fraction: float = 0.5,
        adapt_lr_scale: float = 0.1,
        origin: str | None = None,
        **kwargs: Unpack[SharedArguments],
    ) -> None:
        self.adapt_lr_scale = adapt_lr_scale
        self._checkpoint = checkpoint
        self._origin = origin
        if checkpoint is not None and not kwargs.get("save_frozen_weights", True):
            raise UsageError("A model that goes on from a checkpoint saves all its weights, so that it stands alone.")
        super().__init__(**kwargs)
        self.hparams.update(checkpoint=None, origin=self._origin)
        self.uses_source = self._origin is None and not self.is_trained_elsewhere
        self.stage_boundaries = (pretrain_fraction if self.uses_source else 0.0,)

    def trained_model(self, backbone: str | nn.Module | None) -> Method | None:
        own = backbone if isinstance(backbone, nn.Module) else None
        if self._origin is not None:
            name, stored = json.loads(self._origin)
            return rebuild(name, stored, own, "The model")
        if self._checkpoint is None:
            return None
        trained = restore(self._checkpoint, own)
        if trained.trains_on_whole_sets:
            raise UsageError(
                f"{type(self).__name__} needs trainable layers, and a closed-form model has none. "
                "Fit it again with labelled_target instead."
            )
        arguments = plain_arguments(dict(trained.hparams)) | {"save_frozen_weights": True}
        self._origin = json.dumps([method_name(type(trained)), arguments])
        return trained

    def target_pass(self, x: Inputs) -> tuple[Tensor, Tensor]:
        """The features and the outputs without dropout, and by the batch's own statistics."""
        with without_dropout(self.encoder, self.head):
            features = self.encoder(x)
            return features, self.head(features)

    def refuse_source_statistics(self) -> None:
        if self.source_statistics is not None:
            raise UsageError(f"{type(self).__name__} keeps the target's statistics alone. Leave batch_norm out.")

    def begin_stage(self) -> None:
        self.updater.reset_optimizer()

    def lr_scale(self, network: str) -> float:
        return self.adapt_lr_scale if self.stage else 1.0

    def adapt(self, batch: JointBatch) -> None:
        if self.stage:
            return self.adapt_further(batch)
        return self.update(self.source_loss(self.head(self.encoder(batch.x_source)), batch.y_source))

    def adapt_further(self, batch: JointBatch) -> None:
        """Train the trained model on one batch."""
        raise NotImplementedError
