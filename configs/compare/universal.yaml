# Office-31 with 10 shared, 10 source-only and 11 target-only classes, over a frozen DINOv2.
options: {data.setting: universal, data.steps_per_epoch: 300}
metric: h_score
methods:
  SourceOnly, threshold 0.8: {config: office31_frozen/source_only, model.unknown_threshold: 0.8}
  UAN: office31_frozen/uan
  OVANet: office31_frozen/ovanet
  ClosedForm: {config: office31_frozen/closed_form, model.settings: {allow_unknown: true}}
tasks:
  A→W: {source: amazon, target: webcam}
  D→W: {source: dslr, target: webcam}
  W→D: {source: webcam, target: dslr}
  A→D: {source: amazon, target: dslr}
  D→A: {source: dslr, target: amazon}
  W→A: {source: webcam, target: amazon}
seeds: [0, 1, 2]
