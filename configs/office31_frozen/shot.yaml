# SHOT on Office-31, over the cached features of a frozen DINOv2 ViT-B/14.
# It takes 600 steps on the source, and then 600 on the target alone.
# The settings were chosen on amazon → dslr, with ResNet-50's features.
model:
  class_path: SHOT
  init_args:
    backbone: vit_base_patch14_dinov2.lvd142m
    frozen_backbone: true
    label_smoothing: 0.1
data:
  class_path: Office31
  init_args:
    root: data
    source: amazon
    target: webcam
    batch_size: 64
    steps_per_epoch: 100
trainer:
  max_steps: 1200
