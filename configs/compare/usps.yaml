# MNIST → USPS from pixels. MCD has its paper's network and a baseline of its own.
methods:
  SourceOnly: usps/source_only
  DSAN: usps/dsan
  SourceOnly, MCD's recipe: {config: usps/mcd, model: SourceOnly}
  MCD: usps/mcd
tasks:
  MNIST→USPS: {source: mnist, target: usps}
seeds: [0, 1, 2]
published:
  DSAN: {mean: 96.9}
  MCD: {mean: 94.2}
