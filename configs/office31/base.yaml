# What the office31 configs share.
# The settings were chosen on amazon → dslr.
model:
  class_path: SourceOnly
  init_args:
    backbone: resnet18.tv_in1k
    image_size: 160
    bottleneck: fc256
data:
  class_path: Office31
  init_args:
    root: data
    source: amazon
    target: webcam
    batch_size: 32
    steps_per_epoch: 160
trainer:
  max_steps: 480
