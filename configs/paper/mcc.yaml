# MCC: TLlib's recipe for Office-31.
# Not run.
model:
  class_path: MCC
  init_args:
    backbone: resnet50.tv_in1k
    weight_decay: 0.001
    lr: 0.005
    bottleneck: fc1024 bn relu
data:
  class_path: Office31
  init_args:
    root: data
    source: amazon
    target: webcam
    batch_size: 36
    steps_per_epoch: 1000
trainer:
  max_steps: 10000
