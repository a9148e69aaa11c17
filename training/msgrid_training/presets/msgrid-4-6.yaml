# The grid paper's model with grids of 4³ and 6³ points, and the feature-attention gate.
base: pgrcnn
model:
  surface: {grids: [4, 6], gate: true}
