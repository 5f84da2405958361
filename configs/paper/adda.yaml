# ADDA: TLlib's rates for Office-31, with our shares of the two stages.
# Not run.
model:
  class_path: ADDA
  init_args:
    backbone: resnet50.tv_in1k
    lr: 0.001
    pretrain_fraction: 0.25
    adapt_lr_scale: 0.1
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
