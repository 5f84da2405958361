# ToAlign: the authors' recipe for Office-Home.
# Not run.
model:
  class_path: ToAlign
  init_args:
    backbone: resnet50.tv_in1k
    kaiming_discriminator: true
data:
  class_path: OfficeHome
  init_args:
    root: data
    source: art
    target: clipart
    batch_size: 36
    steps_per_epoch: 1000
trainer:
  max_steps: 8000
