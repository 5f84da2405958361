# WDGRL from MNIST to USPS. The settings were chosen on this task's training images.
base: usps_warped/base
model:
  class_path: WDGRL
  init_args:
    critic_steps: 2
    distance_weight: 0.005
