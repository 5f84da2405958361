# IWAN on Office-31, over the cached features of a frozen DINOv2 ViT-B/14.
# The settings were chosen on amazon → dslr.
base: office31_frozen/base
model:
  class_path: IWAN
