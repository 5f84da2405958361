# MNIST → USPS from pixels, for the methods with the dearest steps.
methods:
  SourceOnly: {config: usps/mcc, model: SourceOnly}
  VADA: usps/vada
  DIRTT: usps/dirtt
tasks:
  MNIST→USPS: {source: mnist, target: usps}
seeds: [0, 1, 2]
