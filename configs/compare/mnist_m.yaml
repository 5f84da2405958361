# MNIST → MNIST-M from pixels.
methods:
  SourceOnly: mnist_m/source_only
  DANN: mnist_m/dann
  SourceOnly, DSN's recipe: {config: mnist_m/dsn, model: SourceOnly}
  DANN, DSN's recipe: {config: mnist_m/dsn, model: DANN}
  DSN: mnist_m/dsn
tasks:
  MNIST→MNIST-M: {source: mnist, target: mnist_m}
seeds: [0, 1, 2]
published:
  SourceOnly: {mean: 56.6}
  DANN: {mean: 76.6}
  DSN: {mean: 83.2}
