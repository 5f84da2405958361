# UAN on Office-31 with classes that only one side has, over the cached features of a frozen DINOv2 ViT-B/14.
# The settings were chosen on amazon → dslr.
base: office31_frozen/base
model:
  class_path: UAN
data:
  init_args:
    setting: universal
