# AaD on Office-31, over the cached features of a frozen DINOv2 ViT-B/14.
# It takes 600 steps on the source, and then 600 on the target alone.
# The settings were chosen on amazon → dslr, with ResNet-50's features.
base: office31_frozen/base
model:
  class_path: AaD
  init_args:
    label_smoothing: 0.1
    neighbours: 3
    dispersal_decay: 1.0
    adapt_lr_scale: 1.0
trainer:
  max_steps: 1200
