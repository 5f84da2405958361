# ADDA from MNIST to USPS. The settings were chosen on this task's training images.
base: usps/base
model:
  class_path: ADDA
  init_args:
    momentum: 0.5
    adapt_lr_scale: 0.4
    pretrain_fraction: 0.4
