# WDGRL on Office-31, over the cached features of a frozen DINOv2 ViT-B/14.
# The settings were chosen on amazon → dslr.
base: office31_frozen/base
model:
  class_path: WDGRL
  init_args:
    critic_steps: 2
    distance_weight: 0.02
