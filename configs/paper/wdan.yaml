# WDAN: TLlib's rate and run length for MMD methods on Office-31, as the paper has none for ResNet-50.
# Not run.
model:
  class_path: WDAN
  init_args:
    backbone: resnet50.tv_in1k
    lr: 0.003
data:
  class_path: Office31
  init_args:
    root: data
    source: amazon
    target: webcam
    batch_size: 32
    steps_per_epoch: 1000
trainer:
  max_steps: 10000
