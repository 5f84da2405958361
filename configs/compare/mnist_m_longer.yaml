# How far four times the steps take AdaMatch on MNIST-M, and how far that set's own labels take the same network.
methods:
  AdaMatch: {config: mnist_m/adamatch, trainer.max_steps: 12000}
  With the target's labels:
    config: mnist_m/adamatch
    model: SourceOnly
    model.source_view: strong
    data.source: mnist_m
    trainer.max_steps: 12000
tasks:
  MNIST-M: {target: mnist_m}
seeds: [0]
