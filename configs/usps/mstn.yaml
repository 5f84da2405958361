# MSTN from MNIST to USPS. The settings were chosen on this task's training images.
base: usps/base
model:
  class_path: MSTN
  init_args:
    momentum: 0.5
    discriminator: fc256 relu fc256 relu
    domain_weight: 1.0
    semantic_weight: 5.0
