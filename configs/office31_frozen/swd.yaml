# SWD on Office-31, over the cached features of a frozen DINOv2 ViT-B/14.
# The settings were chosen on amazon → dslr, but for the weight: 300 was better there and diverged on other tasks.
# It is still unstable on dslr → amazon over ResNet-50, where the last checkpoint is far below the best.
base: office31_frozen/base
model:
  class_path: SWD
  init_args:
    discrepancy_weight: 100.0
    encoder_steps: 1
