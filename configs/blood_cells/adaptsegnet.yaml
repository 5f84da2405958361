# AdaptSegNet between two stains of white blood cells, with the method's defaults.
base: blood_cells/base
model:
  class_path: AdaptSegNet
