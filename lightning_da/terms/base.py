"""What all terms have in common."""

from typing import ClassVar, Protocol

from torch import Tensor, nn

from lightning_da import ranks, schedules
from lightning_da.errors import UsageError
from lightning_da.networks.inputs import Inputs
from lightning_da.tasks import ALL_TASKS


class Step(Protocol):
    """One training step of a method, as the terms that join it see it. They all share each activation."""

    @property
    def x_target(self) -> Inputs:
        """The target's inputs, ready for the encoder."""

    @property
    def y_source(self) -> Tensor: ...

    @property
    def progress(self) -> float:
        """How far the method's stage has come, from 0 to 1."""

    @property
    def features(self) -> tuple[Tensor, Tensor]:
        """The source's and the target's."""

    @property
    def target_outputs(self) -> Tensor:
        """The head's outputs for the target."""

    @property
    def target_views(self) -> tuple[Inputs, Inputs]:
        """A weak and a strong view of the target's inputs."""

    @property
    def network(self) -> nn.Module:
        """The encoder and the head."""

    def predict(self, x: Inputs) -> Tensor:
        """The head's outputs for other target inputs. BatchNorm's running statistics stay as they are."""


class Term(nn.Module):
    """A weighted loss, with any networks that it trains. Call it on your activations, and add the result to your loss.

    Args:
        weight: The factor on the loss.

    Attributes:
        logs: The latest call's unweighted loss and any diagnostics, by name, for `self.log_dict`.
        gather: Whether a term that compares distributions uses the batches of all devices together.
    """

    #: The tasks of the methods that it can join.
    tasks: ClassVar[tuple[str, ...]] = ALL_TASKS
    #: Whether it passes float32 through the network, which `bf16-true` and `16-true` cannot do.
    needs_float32_weights: ClassVar[bool] = False
    #: Whether it reads the step's `target_views`.
    needs_views: ClassVar[bool] = False

    def __init__(self, weight: float = 1.0) -> None:
        super().__init__()
        self.weight = weight
        self.gather = False
        self.logs: dict[str, Tensor] = {}

    def join(self, network: nn.Module) -> None:
        """Called once with the encoder and the head of the method that the term joins."""

    def on_step(self, step: Step) -> Tensor:
        """The weighted loss for a step of the method that the term has joined."""
        raise NotImplementedError

    def track(self, name: str, value: Tensor) -> Tensor:
        self.logs[name] = value.detach()
        return value

    def gathered(self, *batches: Tensor) -> tuple[Tensor, ...]:
        return tuple(map(ranks.gather_rows, batches)) if self.gather else batches


def ramp(progress: float | None) -> float:
    """DANN's rising weight at this share of the run, or the full weight if there is none."""
    if progress is None:
        return 1.0
    if not progress >= 0 or progress > 1.5:  # An estimate of the run's length may be a little short.
        raise UsageError(f"progress is {progress}. Give the share of the run that has passed, from 0 to 1.")
    return schedules.ramp(progress)


def check_vectors(source: Tensor, target: Tensor) -> None:
    if source.ndim != 2 or target.shape[1:] != source.shape[1:]:
        raise UsageError(
            f"The features have the shapes {tuple(source.shape)} and {tuple(target.shape)}, but must be "
            "(samples, features) of one width. Average tokens or a feature map first."
        )
