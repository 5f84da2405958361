# WDGRL from MNIST to USPS. The settings were chosen on this task's training images.
model:
  class_path: WDGRL
  init_args:
    backbone: small_vgg
    optimizer: adam
    lr: 0.003
    schedule: cosine
    weight_decay: 0.0001
    batch_norm: separate
    momentum: 0.5
    critic_steps: 2
    critic_lr_scale: 3.0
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
