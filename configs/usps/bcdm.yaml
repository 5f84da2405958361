# BCDM from MNIST to USPS. The settings were chosen on this task's training images.
base: usps/base
model:
  class_path: BCDM
  init_args:
    backbone: mcd_usps
    lr: 0.002
    batch_norm: separate
    encoder_steps: 2
data:
  init_args:
    steps_per_epoch: 350
trainer:
  max_steps: 2100
