# Enough to see that a set-up works.
n_test: 8
n_train: 16
