# WDGRL from MNIST to USPS. The settings were chosen on this task's training images.
base: usps/base
model:
  class_path: WDGRL
  init_args:
    momentum: 0.5
    critic_steps: 3
    critic_lr_scale: 3.0
