# The last run behind the shipped weights: give it those of `mature` with --weights.
# It adds real children, and more scenes with few beams or much noise.
base: mature
data:
  paste: {children: 0.2}
  stage: {objects: [3, 5, 2, 3, 3, 2], noisy: 0.16}
  quarter_beams: 0.2
optimiser:
  rate: 0.0015
