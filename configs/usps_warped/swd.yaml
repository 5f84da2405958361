# SWD from MNIST to USPS. The settings were chosen on this task's training images.
base: usps_warped/base
model:
  class_path: SWD
  init_args:
    lr: 0.002
    discrepancy_weight: 10.0
    encoder_steps: 2
data:
  init_args:
    steps_per_epoch: 600
trainer:
  max_steps: 1800
