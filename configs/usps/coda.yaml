# CoDA from MNIST to USPS. The settings were chosen on this task's training images.
base: usps/base
model:
  class_path: CoDA
  init_args:
    target_weight: 0.1
    source_weight: 0.0
    domain_weight: 0.1
