# Trained on USPS alone, and scored on MNIST.
select: source_accuracy
options: {trainer.max_steps: 1000, data.steps_per_epoch: 1000}
methods:
  SourceOnly: {config: generalization/adversarial_augmentation, model: SourceOnly}
  AdversarialAugmentation: generalization/adversarial_augmentation
tasks:
  USPS→MNIST: {source: usps, target: mnist}
seeds: [0, 1, 2]
