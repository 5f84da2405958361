# The ceiling for compare/blood_cells: training on the target's own masks, and scoring on the same images.
methods:
  SourceOnly: blood_cells/source_only
tasks:
  cellavision: {source: field/blood_cells/cellavision, target: field/blood_cells/cellavision}
  tecom: {source: field/blood_cells/tecom, target: field/blood_cells/tecom}
seeds: [0, 1, 2]
