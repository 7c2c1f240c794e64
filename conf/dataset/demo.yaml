# Model-written, model-labelled questions that ship in the package. Not for clinical use.
name: demo
folder: ${package_folder:}/data/demo
files:
  test: test.jsonl
  dev: dev.jsonl
  train: train.jsonl
