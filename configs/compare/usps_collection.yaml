# MNIST → USPS from pixels, in short runs on LeNet.
methods:
  SourceOnly: {config: usps/mcc, model: SourceOnly}
  DDC: usps/ddc
  CORAL: usps/coral
  DAN: usps/dan
  JAN: usps/jan
  WDAN: usps/wdan
  CMMD: usps/cmmd
  WDGRL: usps/wdgrl
  DANN: usps/dann
  DANN, float32: {config: usps/dann, trainer.precision: 32-true}
  ADDA: usps/adda
  MADA: usps/mada
  MSTN: usps/mstn
  HDA: usps/hda
  ToAlign: usps/toalign
  IWAN: usps/iwan
  MDD: usps/mdd
  MCC: usps/mcc
  AFN: usps/afn
tasks:
  MNIST→USPS: {source: mnist, target: usps}
seeds: [0, 1, 2]
# TLlib's own runs at their best epoch, from docs/dalib/benchmarks/image_classification.rst at commit 774dcfb of
# https://github.com/thuml/Transfer-Learning-Library
published:
  SourceOnly: {mean: 82.1}
  DAN: {mean: 86.0}
  JAN: {mean: 84.0}
  DANN: {mean: 91.7}
  ADDA: {mean: 94.5}
  MDD: {mean: 94.8}
  MCC: {mean: 95.1}
  AFN: {mean: 88.6}
