# What the usps_warped configs share.
model:
  class_path: SourceOnly
  init_args:
    backbone: small_vgg
    optimizer: adam
    lr: 0.003
    schedule: cosine
    weight_decay: 0.0001
data:
  class_path: Digits
  init_args:
    root: data
    source: mnist
    target: usps
    batch_size: 32
    steps_per_epoch: 1200
    warp: true
trainer:
  max_steps: 3600
