# CDAN from MNIST to USPS. The settings were chosen on this task's training images.
model:
  class_path: CDAN
  init_args:
    backbone: lenet
    optimizer: adam
    lr: 0.0015
    schedule: cosine
    momentum: 0.5
    bottleneck: fc64 relu
    discriminator: fc128 relu drop0.2 fc128 relu
data:
  class_path: Digits
  init_args:
    root: data
    source: mnist
    target: usps
    batch_size: 64
    steps_per_epoch: 1600
trainer:
  max_steps: 9600
