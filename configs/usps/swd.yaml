# SWD from MNIST to USPS. The settings were chosen on this task's training images.
base: usps/base
model:
  class_path: SWD
  init_args:
    backbone: mcd_usps
    lr: 0.002
    head: fc100 bn relu drop
    discrepancy_weight: 3.0
    encoder_steps: 2
data:
  init_args:
    steps_per_epoch: 350
trainer:
  max_steps: 2100
