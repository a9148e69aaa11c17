# The last run behind the shipped weights: give it those of `mature` with --weights.
# It shrinks real people to children, and has more walls, more noise and fewer beams.
base: mature
model:
  min_scores: [0.6, 0.7, 0.5, 0.67, 0.75, 0.5]
  first: {scout: {keep_above: 0.07}}
data:
  paste: {children: 0.2}
  stage: {objects: [3, 5, 2, 3, 3, 2], walls: 6, noisy: 0.16, variants: 300}
  quarter_beams: 0.2
optimiser:
  rate: 0.0015
run:
  seed: 1  # or it would see the scenes of `mature` again
