# Trained on MNIST alone.
select: source_accuracy
methods:
  SourceOnly: {config: generalization/randconv, model: SourceOnly}
  RandConv: generalization/randconv
  AdversarialAugmentation: generalization/adversarial_augmentation
tasks:
  MNIST-M: {target: mnist_m}
seeds: [0, 1, 2]
