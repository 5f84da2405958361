# MNIST → USPS from pixels. MCD's family has its paper's network and a baseline of its own.
methods:
  SourceOnly: usps/source_only
  DSAN: usps/dsan
  CDAN: usps/cdan
  SourceOnly, MCD's recipe: {config: usps/mcd, model: SourceOnly}
  # The baseline's 2,100 steps, and then 200 that only collect the target's BatchNorm statistics.
  AdaBN, MCD's recipe:
    {config: usps/adabn, model.pretrain_fraction: 0.913, trainer.max_steps: 2300, data.steps_per_epoch: 700}
  MCD: usps/mcd
  MCD, 3 classifiers: {config: usps/mcd, model.num_classifiers: 3}
  MCD, 4 classifiers: {config: usps/mcd, model.num_classifiers: 4}
  SWD: usps/swd
  BCDM: usps/bcdm
tasks:
  MNIST→USPS: {source: mnist, target: usps}
seeds: [0, 1, 2]
# TLlib's own runs at their best epoch, from docs/dalib/benchmarks/image_classification.rst at commit 774dcfb of
# https://github.com/thuml/Transfer-Learning-Library
published:
  SourceOnly: {mean: 82.1}
  CDAN: {mean: 96.0}
  MCD: {mean: 94.1}
