# DANN from MNIST to MNIST-M, on the network of the DANN paper with dropout added.
base: mnist_m/base
model:
  class_path: DANN
  init_args:
    weight_decay: 0.0
    max_grad_norm: 5.0
    discriminator: fc100 relu drop
    domain_weight: 2.0
