# OVANet on Office-31 with classes that only one side has, over the cached features of a frozen DINOv2 ViT-B/14.
# The settings were chosen on amazon → dslr.
base: office31_frozen/base
model:
  class_path: OVANet
  init_args:
    bottleneck: fc1024 bn relu
    lr: 0.005
    entropy_weight: 0.3
data:
  init_args:
    setting: universal
