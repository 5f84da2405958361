# PADA on Office-31 with ten classes in the target, over the cached features of a frozen DINOv2 ViT-B/14.
# The settings were chosen on amazon → dslr.
base: office31_frozen/base
model:
  class_path: PADA
  init_args:
    domain_weight: 0.3
data:
  init_args:
    setting: partial
