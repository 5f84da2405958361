# IWAN: TLlib's recipe for Office-31 with ten target classes.
# Not run.
model:
  class_path: IWAN
  init_args:
    backbone: resnet50.tv_in1k
    weight_decay: 0.001
    lr: 0.0003
    shared_encoder: true
    weigher_weight: 4.5
data:
  class_path: Office31
  init_args:
    root: data
    source: amazon
    target: webcam
    setting: partial
    batch_size: 36
    steps_per_epoch: 1000
trainer:
  max_steps: 10000
