# MCC from MNIST to USPS. The settings were chosen on this task's training images.
base: usps_warped/base
model:
  class_path: MCC
  init_args:
    batch_norm: separate
