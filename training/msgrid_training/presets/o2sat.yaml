# O2SAT: a point backbone, with road segmentation, reweighting and the gated pose.
# Its classes, refinement head, augmentation and schedule are those of its base.
base: pgrcnn
model:
  min_scores: []
  road_segmentation: true
  first: {kind: points}
  proposals: {min_score: 0.1, candidates: 256, overlap: 0.01}
  surface: {kind: cylinder}
  summary: {kind: unchanged}
  reweighting: {heads: 4, hidden: 512, encoder_layers: 3, dropout: 0.1}
  tilt: {kind: gated}
  overlap: 0.01
data:
  slope: 0.1
  slope_deg: 20
