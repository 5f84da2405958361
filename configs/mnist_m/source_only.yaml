# SourceOnly from MNIST to MNIST-M, on the network of the DANN paper with dropout added.
base: mnist_m/base
model:
  class_path: SourceOnly
  init_args:
    weight_decay: 0.0
    max_grad_norm: 5.0
