# PG-RCNN, the grid paper's baseline. docs/method.md maps its parts.
model:
  classes: [car, pedestrian, cyclist]
  min_scores: [0.7, 0.5, 0.7]
  road_segmentation: false
  band_m: [-1.27, 2.73]
  first: {kind: anchors}
  proposals: {min_score: 0, candidates: 2048, overlap: 0.7, limit: 100, voting_overlap: none}
  surface: {kind: paper_grids, grids: [6], gate: false}
  summary: {kind: pointnet}
  reweighting: none
  head: {kind: branches}
  tilt: none
  first_stage_floor: 0
  overlap: 0.1
data:
  aliases: []
  paste: {objects: [15, 10, 10], clutter: 0, groups: 0, min_points: 5, farther: 0, nearer: 0, turn_deg: 0, stretch: 0}
  mirror: 0.5
  rotation_deg: 45
  scale: 0.05
  shift_m: 0
  slope: 0
  half_beams: 0
  quarter_beams: 0
  rough: 0
loss:
  proposals: {kind: balanced}
optimiser:
  kind: one_cycle
run:
  epochs: 80
  batch: 2
  average: 0
