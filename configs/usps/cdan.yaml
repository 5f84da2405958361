# CDAN from MNIST to USPS. The settings were chosen on this task's training images.
base: usps/base
model:
  class_path: CDAN
  init_args:
    momentum: 0.5
    bottleneck: fc64 relu
    discriminator: fc128 relu drop0.2 fc128 relu
data:
  init_args:
    steps_per_epoch: 1600
trainer:
  max_steps: 9600
