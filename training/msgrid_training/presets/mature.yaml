# The third run behind the shipped weights: give it those of `grow-finish` with --weights.
base: grow-finish
model:
  min_scores: [0.6, 0.7, 0.55, 0.65, 0.75, 0.55]
  first_stage_floor: 0.7
  first: {scout: {keep_above: 0.1, by_block: true}}
loss:
  proposals: {per_scene: 18}
data:
  paste: {objects: [15, 4, 3, 1], clutter: 26}
  stage:
    share: 0.68
    objects: [4, 6, 2, 3, 3, 2]
    other_sensor: 0.5
    open_view: 0.25
    ghost: 0.1
    variants: 200
optimiser:
  rate: 0.002
