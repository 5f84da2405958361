# MNIST → USPS with a deeper network and warped images.
methods:
  SourceOnly: {config: usps_warped/mcc, model: SourceOnly}
  MCC: usps_warped/mcc
  SWD: usps_warped/swd
  WDGRL: usps_warped/wdgrl
tasks:
  MNIST→USPS: {source: mnist, target: usps}
seeds: [0, 1, 2]
