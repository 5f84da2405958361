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
# Table 1 of the DSN paper, https://arxiv.org/abs/1608.06019
published:
  SourceOnly: {mean: 56.6}
  DANN: {mean: 77.4}
  DSN: {mean: 83.2}
