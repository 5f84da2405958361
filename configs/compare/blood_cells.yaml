# Segmentation between two stains.
methods:
  SourceOnly: blood_cells/source_only
  SourceOnly, strong view: {config: blood_cells/source_only, model.source_view: strong}
  DACS: blood_cells/dacs
tasks:
  tecom→cellavision: {source: field/blood_cells/tecom, target: field/blood_cells/cellavision}
  cellavision→tecom: {source: field/blood_cells/cellavision, target: field/blood_cells/tecom}
seeds: [0, 1, 2]
