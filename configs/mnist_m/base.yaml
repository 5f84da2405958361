# What the mnist_m configs share.
# The settings were chosen on this task's training images.
model:
  class_path: SourceOnly
  init_args:
    backbone: dann_mnist
    head: fc100 relu drop fc100 relu
data:
  class_path: Digits
  init_args:
    root: data
    source: mnist
    target: mnist_m
    batch_size: 32
    steps_per_epoch: 4000
trainer:
  max_steps: 24000
