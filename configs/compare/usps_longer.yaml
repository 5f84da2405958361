# SWD and WDGRL from MNIST to USPS, with three and five times the steps.
methods:
  SourceOnly: usps/source_only
  WDGRL: {config: usps/wdgrl, trainer.max_steps: 9600, data.steps_per_epoch: 3200}
  SWD: {config: usps/swd, trainer.max_steps: 6300, data.steps_per_epoch: 2100}
tasks:
  MNIST→USPS: {source: mnist, target: usps}
seeds: [0]
