# The default model. Whatever a preset leaves out keeps the default of its settings class;
# `msgrid train --show-settings` prints them all.
optimiser:
  kind: muon
  rate: 0.004
run:
  epochs: 80
