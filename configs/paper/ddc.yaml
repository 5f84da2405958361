# DDC: the rates of a public ResNet-50 port, as the paper has none.
# Not run.
model:
  class_path: DDC
  init_args:
    backbone: resnet50.tv_in1k
    optimizer: sgd
    bottleneck: fc256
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
