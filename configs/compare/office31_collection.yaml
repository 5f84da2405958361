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
# With the backbone fine-tuned, and mostly with checkpoints picked by target labels.
published:
  SourceOnly: {mean: 76.1}
  DDC: {mean: 79.7}
  DAN: {mean: 80.4}
  JAN: {mean: 84.3}
  CORAL: {mean: 81.9}
  CDAN: {mean: 87.7}
  MADA: {mean: 85.2}
  MCC: {mean: 89.4}
  MDD: {mean: 88.9}
  ADDA: {mean: 87.3}
