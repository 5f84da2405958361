"""Updates without a Trainer, for a method that adapts while it predicts."""

from collections.abc import Callable, Mapping, Sequence

import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from lightning_da.core.batch import to_device
from lightning_da.core.continued import Continued
from lightning_da.core.optimizers import fill_momentum
from lightning_da.core.own_batches import as_inputs
from lightning_da.core.updater import Updater, trainable_parameters
from lightning_da.errors import NonFiniteError, UsageError
from lightning_da.networks.inputs import Inputs, map_tensors


def adapt_online(
    model: Continued, step: Callable[[Inputs], tuple[Tensor, Tensor]], x: Tensor | Mapping[str, Tensor]
) -> Tensor:
    """Take a method's step on raw inputs, and return the predictions from the features and outputs that it gives."""
    if model.uses_source and not model.stage:
        raise UsageError(f"This {type(model).__name__} is untrained. Give it a checkpoint, or use from_model.")
    if model.terms or model.updater.recipe.accumulate_batches > 1:
        raise UsageError("adapt_and_predict takes no terms and accumulates no batches. Use fit for those.")
    updater = model.updater
    was_training = model.training
    with torch.inference_mode(False), torch.enable_grad():
        # A tensor from inference mode can join a backward pass only as a copy.
        inputs = model.prepare(map_tensors(lambda tensor: to_device(tensor, model.device).clone(), as_inputs(x)))
        if isinstance(inputs, Tensor) and not inputs.isfinite().all():
            raise UsageError("This batch has NaN or infinite values, which would spoil the model. Leave it out.")
        if model.online_updater is None:
            model.online_updater = OnlineUpdater(updater, model.adapt_lr_scale)
        model.updater = model.online_updater
        model.train()
        try:
            features, outputs = step(inputs)
        finally:
            model.updater = updater
            model.train(was_training)
    return model.completed(features.detach(), outputs.detach())


class OnlineUpdater(Updater):
    """Steps one process's optimizer at a constant rate, and logs nothing."""

    def __init__(self, updater: Updater, lr_scale: float) -> None:
        vars(self).update(vars(updater))
        self._optimizer = self.recipe.build_optimizer(self.model)
        for group in self._optimizer.param_groups:
            group["lr"] *= lr_scale

    @property
    def optimizer(self) -> Optimizer:
        return self._optimizer

    @property
    def scaler(self) -> None:
        return None

    def update(self, loss: Tensor, networks: Sequence[nn.Module]) -> None:
        self._optimizer.zero_grad()
        fill_momentum(self._optimizer)
        parameters = self._parameters_of(networks)
        with torch.autocast(loss.device.type, enabled=False):
            loss.backward(inputs=parameters)
        self._step_back()
        if not loss.isfinite():
            raise NonFiniteError("This batch's loss is not finite, so no weight was changed. Look at its values.")
        if self.recipe.max_grad_norm:
            nn.utils.clip_grad_norm_(parameters, self.recipe.max_grad_norm)
        self._optimizer.step()

    def track(self, name: str, value: Tensor) -> None:
        pass

    def _parameters_of(self, networks: Sequence[nn.Module]) -> list[nn.Parameter]:
        return trainable_parameters(self.model, (p for network in networks for p in network.parameters()))
