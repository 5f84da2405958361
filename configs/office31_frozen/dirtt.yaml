# DIRTT on Office-31, over the cached features of a frozen DINOv2 ViT-B/14.
# The settings were chosen on amazon → dslr.
# decay_stage_two is as in the recorded runs. The default has not been measured on these features.
base: office31_frozen/base
model:
  class_path: DIRTT
  init_args:
    decay_stage_two: true
