# MNIST → MNIST-M with general-purpose augmentation alone.
methods:
  SourceOnly: {config: mnist_m/adamatch, model: SourceOnly, model.source_view: strong}
  AdaMatch: mnist_m/adamatch
tasks:
  MNIST→MNIST-M: {source: mnist, target: mnist_m}
seeds: [0, 1, 2]
