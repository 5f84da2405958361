# MADA: TLlib's adversarial recipe for Office-31, as the authors' code has none for ResNet-50.
# Not run.
model:
  class_path: MADA
  init_args:
    backbone: resnet50.tv_in1k
    weight_decay: 0.001
data:
  class_path: Office31
  init_args:
    root: data
    source: amazon
    target: webcam
    batch_size: 32
    steps_per_epoch: 1000
trainer:
  max_steps: 20000
