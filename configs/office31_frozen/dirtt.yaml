# DIRTT on Office-31, over the cached features of a frozen DINOv2 ViT-B/14.
# The settings were chosen on amazon → dslr.
# decay_stage_two is as in the recorded runs. The default has not been measured on these features.
model:
  class_path: DIRTT
  init_args:
    backbone: vit_base_patch14_dinov2.lvd142m
    frozen_backbone: true
    decay_stage_two: true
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
