# MCC on Office-31, with LoRA on a ViT-Tiny at 160 px. The settings were chosen on amazon → dslr.
model:
  class_path: MCC
  init_args:
    backbone: vit_tiny_patch16_224.augreg_in21k_ft_in1k
    image_size: 160
    lora_rank: 8
    bottleneck: fc256 bn relu
    head: ''
    batch_norm: separate
    optimizer: adamw
    lr: 0.002
    schedule: cosine
    warmup_steps: 10
data:
  class_path: Office31
  init_args:
    root: data
    source: amazon
    target: webcam
    batch_size: 24
    steps_per_epoch: 100
trainer:
  max_steps: 100
