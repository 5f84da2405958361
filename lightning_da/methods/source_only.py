from lightning_da.core import ALL_TASKS, JointBatch, Method, Needs


class SourceOnly(Method):
    """The baseline: the loss on the source, and no adaptation.

        L = L_source

    The target never enters the network in training, so it cannot move BatchNorm's statistics either. With
    `labelled_weight=1` it trains on the source and the labelled target samples together.
    """

    needs = Needs(tasks=(*ALL_TASKS, "segmentation"))
    uses_target = False
    default_labelled_weight = 0.0

    def adapt(self, batch: JointBatch) -> None:
        x_s, y_s, _ = batch
        self.update(self.source_loss(self.head(self.encoder(x_s)), y_s))


class ERM(SourceOnly):
    """Empirical risk minimisation: SourceOnly under its name in domain generalization. Each source weighs the same.

    It is the baseline of Gulrajani and Lopez-Paz, "In Search of Lost Domain Generalization", ICLR 2021.
    <https://arxiv.org/abs/2007.01434>

        L = L_source
    """
