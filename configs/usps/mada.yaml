# MADA from MNIST to USPS. The settings were chosen on this task's training images.
base: usps/base
model:
  class_path: MADA
  init_args:
    momentum: 0.5
    discriminator: fc100 relu
    detach_probabilities: false
