# MNIST → MNIST-M with a deeper network, warped images and a recoloured source.
methods:
  SourceOnly: {config: mnist_m_warped/cdan, model: SourceOnly, model.target_losses: null}
  CDAN + MCC: mnist_m_warped/cdan
tasks:
  MNIST→MNIST-M: {source: mnist, target: mnist_m}
seeds: [0, 1, 2]
