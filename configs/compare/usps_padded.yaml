# MNIST → USPS, with USPS's digits at the size of MNIST's instead of filling the image.
options: {data.usps_size: padded}
methods:
  SourceOnly: {config: usps/mcc, model: SourceOnly}
  WDGRL: usps/wdgrl
tasks:
  MNIST→USPS: {source: mnist, target: usps}
seeds: [0, 1, 2]
