from lightning_da.core import JointBatch, Method


class SourceOnly(Method):
    """The baseline: cross-entropy on the source, and no adaptation.

    The target never enters the network in training, so it cannot move BatchNorm's statistics either.
    """

    uses_target = False

    def adapt(self, batch: JointBatch) -> None:
        x_s, y_s, _ = batch
        self.update(self.source_loss(self.head(self.encoder(x_s)), y_s))
