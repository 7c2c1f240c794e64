# Both pools whole, less train questions that are also in the test pool.
n_test: null
n_train: null
