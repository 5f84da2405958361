# DDC from MNIST to USPS. The settings were chosen on this task's training images.
base: usps/base
model:
  class_path: DDC
  init_args:
    mmd_weight: 0.01
