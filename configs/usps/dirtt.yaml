# DIRTT from MNIST to USPS. The settings were chosen on this task's training images.
# Stage one is the run of usps/vada, and the first validation falls at its end.
model:
  class_path: DIRTT
  init_args:
    backbone: lenet
    optimizer: adam
    lr: 0.0015
    schedule: cosine
    target_weight: 0.1
    source_weight: 0.0
    domain_weight: 0.1
    teacher_weight: 0.1
data:
  class_path: Digits
  init_args:
    root: data
    source: mnist
    target: usps
    batch_size: 64
    steps_per_epoch: 1800
trainer:
  max_steps: 3600
