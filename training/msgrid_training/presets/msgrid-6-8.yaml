# The grid paper's model with grids of 6³ and 8³ points, and the feature-attention gate.
base: pgrcnn
model:
  surface: {grids: [6, 8], gate: true}
