# What the office31_partial configs share.
# The settings were chosen on amazon → dslr.
model:
  class_path: SourceOnly
  init_args:
    backbone: resnet18.tv_in1k
    image_size: 160
data:
  class_path: Office31
  init_args:
    root: data
    source: amazon
    target: webcam
    setting: partial
    batch_size: 32
    steps_per_epoch: 60
trainer:
  max_steps: 180
