# JAN from MNIST to USPS. The settings were chosen on this task's training images.
base: usps/base
model:
  class_path: JAN
  init_args:
    mmd_weight: 4.0
