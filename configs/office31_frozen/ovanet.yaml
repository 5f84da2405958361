# OVANet on Office-31 with classes that only one side has, over the cached features of a frozen DINOv2 ViT-B/14.
# The settings were chosen on amazon → dslr.
model:
  class_path: OVANet
  init_args:
    backbone: vit_base_patch14_dinov2.lvd142m
    frozen_backbone: true
    bottleneck: fc1024 bn relu
    lr: 0.005
    entropy_weight: 0.3
data:
  class_path: Office31
  init_args:
    root: data
    source: amazon
    target: webcam
    batch_size: 64
    steps_per_epoch: 100
    setting: universal
trainer:
  max_steps: 600
