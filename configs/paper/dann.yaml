# DANN: TLlib's recipe for Office-31.
# Not run.
model:
  class_path: DANN
  init_args:
    backbone: resnet50.tv_in1k
    weight_decay: 0.001
    discriminator: fc1024 bn relu fc1024 bn relu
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
