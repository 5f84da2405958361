# ClosedForm on Office-31, over the cached features of a frozen DINOv2 ViT-B/14.
# `--model.estimator` chooses another estimator, such as jda.
model:
  class_path: ClosedForm
  init_args:
    backbone: vit_base_patch14_dinov2.lvd142m
    estimator: auto
data:
  class_path: Office31
  init_args:
    root: data
    source: amazon
    target: webcam
trainer:
  max_steps: 1
