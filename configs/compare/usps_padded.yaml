# MNIST → USPS, with the digits of USPS at the size of MNIST's.
options: {data.usps_size: padded}
methods:
  SourceOnly: {config: usps/wdgrl, model: SourceOnly}
  WDGRL: usps/wdgrl
tasks:
  MNIST→USPS: {source: mnist, target: usps}
seeds: [0, 1, 2]
