# The other methods on the six Office-31 tasks, over a frozen ResNet-50.
options: {model.backbone: resnet50.tv_in1k}
methods:
  SourceOnly: office31_frozen/source_only
  ToAlign: office31_frozen/toalign
  HDA: office31_frozen/hda
  DSN: office31_frozen/dsn
  SWD: office31_frozen/swd
  BCDM: office31_frozen/bcdm
  DDC: office31_frozen/ddc
  DAN: office31_frozen/dan
  JAN: office31_frozen/jan
  WDAN: office31_frozen/wdan
  CMMD: office31_frozen/cmmd
  CORAL: office31_frozen/coral
  WDGRL: office31_frozen/wdgrl
  CDAN: office31_frozen/cdan
  MADA: office31_frozen/mada
  MSTN: office31_frozen/mstn
  VADA: office31_frozen/vada
  DIRTT: office31_frozen/dirtt
  CoDA: office31_frozen/coda
  MCC: office31_frozen/mcc
  MDD: office31_frozen/mdd
  AFN: office31_frozen/afn
  ADDA: office31_frozen/adda
tasks:
  A→W: {source: amazon, target: webcam}
  D→W: {source: dslr, target: webcam}
  W→D: {source: webcam, target: dslr}
  A→D: {source: amazon, target: dslr}
  D→A: {source: dslr, target: amazon}
  W→A: {source: webcam, target: amazon}
seeds: [0, 1, 2]
# TLlib's own runs at their best epoch, with the backbone fine-tuned. They are the column Avg in
# examples/domain_adaptation/image_classification/README.md of https://github.com/thuml/Transfer-Learning-Library
published:
  SourceOnly: {mean: 79.5}
  DAN: {mean: 83.7}
  JAN: {mean: 87.0}
  CDAN: {mean: 87.7}
  MCC: {mean: 89.6}
  MDD: {mean: 89.6}
  AFN: {mean: 88.6}
  ADDA: {mean: 87.3}
