# DIRTT from MNIST to USPS. The settings were chosen on this task's training images.
# Stage one is the run of usps/vada, and the first validation falls at its end.
base: usps/base
model:
  class_path: DIRTT
  init_args:
    target_weight: 0.1
    source_weight: 0.0
    domain_weight: 0.1
    teacher_weight: 0.1
data:
  init_args:
    steps_per_epoch: 1800
trainer:
  max_steps: 3600
