# WDGRL from MNIST to USPS. The settings were chosen on this task's training images.
model:
  class_path: WDGRL
  init_args:
    backbone: lenet
    optimizer: adam
    lr: 0.0015
    schedule: cosine
    momentum: 0.5
    critic_steps: 3
    critic_lr_scale: 3.0
data:
  class_path: Digits
  init_args:
    root: data
    source: mnist
    target: usps
    batch_size: 64
    steps_per_epoch: 600
trainer:
  max_steps: 1800
