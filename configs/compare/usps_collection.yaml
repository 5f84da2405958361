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
published:
  DDC: {mean: 79.1}
  DANN: {mean: 77.1}
  WDGRL: {mean: 97.0}
  ADDA: {mean: 89.4}
  MSTN: {mean: 92.9}
