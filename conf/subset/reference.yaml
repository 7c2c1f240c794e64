# The benchmark subset.
seed: 20261006
n_test: 100
n_train: 500
