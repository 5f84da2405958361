# Whether more steps bring SWD and WDGRL to their papers' figures on MNIST → USPS.
methods:
  SourceOnly: usps/source_only
  WDGRL: {config: usps/wdgrl, trainer.max_steps: 9600, data.steps_per_epoch: 3200}
  SWD: {config: usps/swd, trainer.max_steps: 6300, data.steps_per_epoch: 2100}
tasks:
  MNIST→USPS: {source: mnist, target: usps}
seeds: [0]
