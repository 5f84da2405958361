# Office-31 A→W as the target loses classes, in one random order.
options: {data.setting: closed, data.steps_per_epoch: 600}
methods:
  SourceOnly: office31_frozen/source_only
  DANN: office31_frozen/dann
  IWAN: office31_frozen/iwan_partial
  PADA: office31_frozen/pada
tasks:
  31: {}
  25:
    target_classes: [bookcase, headphones, pen, mug, calculator, back_pack, desk_lamp, trash_can, ruler, mobile_phone,
      printer, scissors, projector, bike_helmet, phone, bottle, stapler, desk_chair, paper_notebook, keyboard,
      punchers, file_cabinet, tape_dispenser, monitor, mouse]
  20:
    target_classes: [bookcase, headphones, pen, mug, calculator, back_pack, desk_lamp, trash_can, ruler, mobile_phone,
      printer, scissors, projector, bike_helmet, phone, bottle, stapler, desk_chair, paper_notebook, keyboard]
  15:
    target_classes: [bookcase, headphones, pen, mug, calculator, back_pack, desk_lamp, trash_can, ruler, mobile_phone,
      printer, scissors, projector, bike_helmet, phone]
  10:
    target_classes: [bookcase, headphones, pen, mug, calculator, back_pack, desk_lamp, trash_can, ruler, mobile_phone]
  5:
    target_classes: [bookcase, headphones, pen, mug, calculator]
seeds: [0, 1, 2]
