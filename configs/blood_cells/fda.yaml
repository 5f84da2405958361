# FDA between two stains of white blood cells, with the method's defaults.
# Each image shows one cell, at 120 or 300 px, so resizing brings both to one scale.
model:
  class_path: FDA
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
    steps_per_epoch: 1500
trainer:
  max_steps: 1500
