# MultiDANN on MNIST and USPS, with the method's defaults. MNIST-M is only scored.
base: generalization/base
model:
  class_path: MultiDANN
