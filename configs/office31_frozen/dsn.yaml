# DSN on Office-31, over the cached features of a frozen DINOv2 ViT-B/14.
# The settings were chosen on amazon → dslr.
# reconstruction_weight is that of the recorded runs. The default, 0.64, has not been measured on these features.
model:
  class_path: DSN
  init_args:
    backbone: vit_base_patch14_dinov2.lvd142m
    frozen_backbone: true
    reconstruction_weight: 0.01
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
