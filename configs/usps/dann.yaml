# DANN from MNIST to USPS. The settings were chosen on this task's training images.
base: usps/base
model:
  class_path: DANN
  init_args:
    momentum: 0.5
    discriminator: fc256 relu fc256 relu
