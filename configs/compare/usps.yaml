# MNIST → USPS from pixels. MCD's family has its paper's network and a baseline of its own.
methods:
  SourceOnly: usps/source_only
  DSAN: usps/dsan
  CDAN: usps/cdan
  SourceOnly, MCD's recipe: {config: usps/mcd, model: SourceOnly}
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
