# Your own questions. Preview a file with: python -m medqa_exp.check FILE
name: files
test_file: ???
