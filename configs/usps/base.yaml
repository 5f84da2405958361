# What the usps configs share.
model:
  class_path: SourceOnly
  init_args:
    backbone: lenet
    optimizer: adam
    lr: 0.0015
    schedule: cosine
data:
  class_path: Digits
  init_args:
    root: data
    source: mnist
    target: usps
    batch_size: 64
    steps_per_epoch: 600
trainer:
  max_steps: 1800
