# SWD from MNIST to USPS. The settings were chosen on this task's training images.
model:
  class_path: SWD
  init_args:
    backbone: small_vgg
    optimizer: adam
    lr: 0.002
    schedule: cosine
    weight_decay: 0.0001
    discrepancy_weight: 10.0
    encoder_steps: 2
data:
  class_path: Digits
  init_args:
    root: data
    source: mnist
    target: usps
    batch_size: 32
    steps_per_epoch: 600
    warp: true
trainer:
  max_steps: 1800
