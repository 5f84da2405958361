# MCD from MNIST to USPS. The settings were chosen on this task's training images.
base: usps/base
model:
  class_path: MCD
  init_args:
    backbone: mcd_usps
    lr: 0.002
    discrepancy_weight: 3.0
data:
  init_args:
    steps_per_epoch: 350
trainer:
  max_steps: 2100
