# SourceOnly from MNIST to USPS. The settings were chosen on this task's training images.
base: usps/base
model:
  class_path: SourceOnly
data:
  init_args:
    steps_per_epoch: 1600
trainer:
  max_steps: 9600
