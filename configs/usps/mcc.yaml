# MCC from MNIST to USPS. The settings were chosen on this task's training images.
base: usps/base
model:
  class_path: MCC
