# FineTune on Office-31 with three target labels per class, over the cached features of a frozen DINOv2 ViT-B/14.
# The settings were chosen on amazon → dslr.
base: office31_frozen/base
model:
  class_path: FineTune
  init_args:
    pretrain_fraction: 0.8
    adapt_lr_scale: 0.5
data:
  init_args:
    steps_per_epoch: 250
    labels_per_class: 3
trainer:
  max_steps: 750
