# MNIST → USPS, adapting without the source. The baseline is the others' first stage.
methods:
  SourceOnly: {config: usps/adabn, model: SourceOnly, trainer.max_steps: 800}
  AdaBN: usps/adabn
  Tent: usps/tent
tasks:
  MNIST→USPS: {source: mnist, target: usps}
seeds: [0, 1, 2]
