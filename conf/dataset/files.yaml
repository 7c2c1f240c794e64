# Your own questions. Preview a file with: medqa-exp check FILE
name: files
test_file: ???
