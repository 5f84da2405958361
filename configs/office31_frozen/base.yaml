# What the office31_frozen configs share.
model:
  class_path: SourceOnly
  init_args:
    backbone: vit_base_patch14_dinov2.lvd142m
    frozen_backbone: true
data:
  class_path: Office31
  init_args:
    root: data
    source: amazon
    target: webcam
    batch_size: 64
    steps_per_epoch: 100
trainer:
  max_steps: 600
