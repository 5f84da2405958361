# BCDM from MNIST to USPS. The settings were chosen on this task's training images.
model:
  class_path: BCDM
  init_args:
    backbone: mcd_usps
    optimizer: adam
    lr: 0.002
    schedule: cosine
    batch_norm: separate
    encoder_steps: 2
data:
  class_path: Digits
  init_args:
    root: data
    source: mnist
    target: usps
    batch_size: 64
    steps_per_epoch: 350
trainer:
  max_steps: 2100
