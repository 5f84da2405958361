# What the blood_cells configs share.
# Each image shows one cell, at 120 or 300 px, so resizing brings both to one scale.
model:
  class_path: SourceOnly
  init_args:
    backbone: unet
data:
  class_path: SegmentationFolders
  init_args:
    root: data
    source: field/blood_cells/tecom
    target: field/blood_cells/cellavision
    class_names: [background, cytoplasm, nucleus]
    image_size: 64
    batch_size: 4
    steps_per_epoch: 3000
trainer:
  max_steps: 3000
