# MedQA (Jin et al. 2021): English USMLE questions with four options.
name: medqa
id: GBaker/MedQA-USMLE-4-options
revision: 0fb93dd23a7339b6dcd27e241cb9b5eca62d4d18
dev_id: GBaker/MedQA-USMLE-4-options-hf # the pinned dataset has no dev split
files:
  test: phrases_no_exclude_test.jsonl
  dev: phrases_no_exclude_dev.jsonl
  train: phrases_no_exclude_train.jsonl
folder: ${oc.env:MEDQA_DATA_DIR,null} # holds these files, in place of the hub
aliases: [MedQA, med_qa, MedQA-USMLE]
