# DSAN from MNIST to USPS. The settings were chosen on this task's training images.
base: usps/base
model:
  class_path: DSAN
  init_args:
    lmmd_weight: 1.0
data:
  init_args:
    steps_per_epoch: 1600
trainer:
  max_steps: 9600
