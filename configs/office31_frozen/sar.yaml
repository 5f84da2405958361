# SAR on Office-31, over the cached features of a frozen DINOv2 ViT-B/14.
# It takes 600 steps on the source, and then 600 on the target alone.
# The settings were chosen on amazon → dslr, with ResNet-50's features.
base: office31_frozen/base
model:
  class_path: SAR
  init_args:
    fixed_blocks: 0
trainer:
  max_steps: 1200
