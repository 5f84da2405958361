# AFN from MNIST to USPS. The settings were chosen on this task's training images.
base: usps/base
model:
  class_path: AFN
  init_args:
    bottleneck: fc256 bn relu l2drop
    norm_weight: 0.01
