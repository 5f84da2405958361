# WDGRL from MNIST to USPS. The settings were chosen on this task's training images.
model:
  class_path: WDGRL
  init_args:
    backbone: small_vgg
    optimizer: adam
    lr: 0.003
    schedule: cosine
    weight_decay: 0.0001
    critic_steps: 2
    distance_weight: 0.005
data:
  class_path: Digits
  init_args:
    root: data
    source: mnist
    target: usps
    batch_size: 32
    steps_per_epoch: 1200
    warp: true
trainer:
  max_steps: 3600
