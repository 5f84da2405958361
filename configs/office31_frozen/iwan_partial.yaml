# IWAN on Office-31 with ten classes in the target, over the cached features of a frozen DINOv2 ViT-B/14.
# The settings were chosen on amazon → dslr.
base: office31_frozen/base
model:
  class_path: IWAN
  init_args:
    shared_encoder: true
data:
  init_args:
    setting: partial
