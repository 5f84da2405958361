# FineTune on Office-31 with three target labels per class, over the cached features of a frozen DINOv2 ViT-B/14.
# The settings were chosen on amazon → dslr.
model:
  class_path: FineTune
  init_args:
    backbone: vit_base_patch14_dinov2.lvd142m
    frozen_backbone: true
    pretrain_fraction: 0.8
    adapt_lr_scale: 0.5
data:
  class_path: Office31
  init_args:
    root: data
    source: amazon
    target: webcam
    batch_size: 64
    steps_per_epoch: 250
    labels_per_class: 3
trainer:
  max_steps: 750
