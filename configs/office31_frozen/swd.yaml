# SWD on Office-31, over the cached features of a frozen DINOv2 ViT-B/14.
# The settings were chosen on amazon → dslr, but for the weight: 300 was better there and diverged on other tasks.
# It is still unstable on dslr → amazon over ResNet-50, where the last checkpoint is far below the best.
model:
  class_path: SWD
  init_args:
    backbone: vit_base_patch14_dinov2.lvd142m
    frozen_backbone: true
    discrepancy_weight: 100.0
    encoder_steps: 1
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
