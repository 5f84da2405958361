# DSN on Office-31, over the cached features of a frozen DINOv2 ViT-B/14.
# The settings were chosen on amazon → dslr.
# reconstruction_weight is that of the recorded runs. The default, 0.64, has not been measured on these features.
base: office31_frozen/base
model:
  class_path: DSN
  init_args:
    reconstruction_weight: 0.01
