# CDAN with MCC's term from MNIST to MNIST-M, with warped images and a recoloured source.
# The settings were chosen on this task's training images.
model:
  class_path: CDAN
  init_args:
    backbone: small_vgg
    bottleneck: fc64 bn relu
    head: ''
    optimizer: adam
    lr: 0.002
    momentum: 0.5
    weight_decay: 0.0001
    schedule: cosine
    target_losses:
      mcc: 0.3
data:
  class_path: Digits
  init_args:
    root: data
    source: mnist
    target: mnist_m
    batch_size: 32
    warp: true
    recolour: true
    steps_per_epoch: 1600
trainer:
  max_steps: 4800
