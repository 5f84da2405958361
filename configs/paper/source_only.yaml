# SourceOnly: TLlib's baseline on Office-31.
# Not run.
model:
  class_path: SourceOnly
  init_args:
    backbone: resnet50.tv_in1k
    lr: 0.001
data:
  class_path: Office31
  init_args:
    root: data
    source: amazon
    target: webcam
    batch_size: 32
    steps_per_epoch: 500
trainer:
  max_steps: 2500
