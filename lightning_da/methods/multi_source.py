from typing import Any

import torch
from torch import Tensor, nn

from lightning_da.core import ALL_TASKS, JointBatch, Method, Needs, SharedArguments, Unpack
from lightning_da.errors import UsageError
from lightning_da.losses import cross_entropy, group_means, pairwise_coral
from lightning_da.networks import Dense, reverse_gradient
from lightning_da.networks.own import output_width


class MultiSource(Method):
    """The methods that generalise from several sources, and never see a target.

    Args:
        num_domains: The number of sources. Our DataModules say it; with your own loader, pass it and yield
            `JointBatch`es with `source_domain`.
    """

    needs = Needs(tasks=ALL_TASKS, several_sources=True)
    uses_target = False

    def __init__(self, *, num_domains: int | None = None, **kwargs: Unpack[SharedArguments]) -> None:
        super().__init__(**kwargs)
        self._num_domains = num_domains

    @property
    def num_domains(self) -> int:
        return self._num_domains or (self.data_info.num_sources if self.data_info else 1)

    def domains(self, batch: JointBatch) -> Tensor:
        assert batch.source_domain is not None
        if self.num_domains < 2:
            raise UsageError(f"{type(self).__name__} needs several sources. With your own loader, pass num_domains.")
        return batch.source_domain


class MultiDANN(MultiSource):
    """DANN between the sources: make features from which a discriminator cannot tell a sample's source.

    Gulrajani and Lopez-Paz, "In Search of Lost Domain Generalization", ICLR 2021.
    <https://arxiv.org/abs/2007.01434>

        L = L_source + w · CE(D(R_λ f), domain)

    Deviation: one step with a ramped reversal, where DomainBed alternates whole iterations.

    Args:
        domain_weight: w.
        discriminator: D's hidden layers.
    """

    def __init__(
        self, *, domain_weight: float = 1.0, discriminator: str | nn.Module = "fc256 relu fc256 relu", **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.domain_weight = domain_weight
        # A module gets its place at once, so that it is moved and saved with the model.
        self.discriminator: Any = discriminator

    def build_for_inputs(self, shape: tuple[int, ...]) -> None:
        if isinstance(self.discriminator, str):
            self.discriminator = Dense(self.num_features, f"{self.discriminator} fc{self.num_domains}")
        elif output_width(self.discriminator, self.num_features, "discriminator") != self.num_domains:
            raise UsageError(f"The discriminator must give one logit for each of the {self.num_domains} sources.")

    def adapt(self, batch: JointBatch) -> None:
        domains = self.domains(batch)
        features = self.encoder(batch.x_source)
        source = self.source_loss(self.head(features), batch.y_source)
        domain = cross_entropy(self.discriminator(reverse_gradient(features, self.ramp)), domains)
        self.update(source + self.domain_weight * self.track("loss/domain", domain))


class MultiCORAL(MultiSource):
    """CORAL between the sources, as in DomainBed: match the means and covariances of each pair's features.

    Gulrajani and Lopez-Paz, "In Search of Lost Domain Generalization", ICLR 2021.
    <https://arxiv.org/abs/2007.01434>

        L = L_source + γ · mean over pairs of (‖μ − μ′‖² / d + ‖Σ − Σ′‖²_F / d²)

    Deviation: the sources share one batch, and a source that it lacks is left out of the pairs.

    Args:
        coral_weight: γ.
    """

    def __init__(self, *, coral_weight: float = 1.0, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.coral_weight = coral_weight

    def adapt(self, batch: JointBatch) -> None:
        domains = self.domains(batch)
        features = self.encoder(batch.x_source)
        source = self.source_loss(self.head(features), batch.y_source)
        features, domains = self.pooled(features, domains)
        distance = pairwise_coral(features, domains, self.num_domains)
        self.update(source + self.coral_weight * self.track("loss/coral", distance))


class GroupDRO(MultiSource):
    """Group distributionally robust optimisation: give more weight to the sources with the highest loss.

    Sagawa, Koh, Hashimoto and Liang, "Distributionally Robust Neural Networks for Group Shifts", ICLR 2020.
    <https://arxiv.org/abs/1911.08731>

        q ← q · exp(η · L_domain), normalised;    L = Σ q · L_domain

    Here L_domain is one source's mean loss in the batch, and q is that source's weight.

    Deviation: as in DomainBed, the groups are the sources, and the paper's adjustment for a group's size is left out.

    Args:
        step_size: η.
    """

    log_shares: Tensor

    def __init__(self, *, step_size: float = 0.01, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        if self.task.balance_classes:
            raise UsageError("GroupDRO weighs the sources, and cannot balance the classes as well.")
        self.step_size = step_size

    def build_for_inputs(self, shape: tuple[int, ...]) -> None:
        self.register_buffer("log_shares", torch.zeros(self.num_domains))

    def adapt(self, batch: JointBatch) -> None:
        domains = self.domains(batch)
        logits = self.head(self.encoder(batch.x_source))
        self.source_loss(logits, batch.y_source)
        by_sample = self.task.losses(logits, batch.y_source)
        by_sample, domains = self.pooled(by_sample, domains, always=True)
        by_domain = group_means(by_sample, domains, self.num_domains)
        self.log_shares = (self.log_shares + self.step_size * by_domain.detach()).log_softmax(0)
        self.update(self.track("loss/weighted", (self.log_shares.exp() * by_domain).sum()))
