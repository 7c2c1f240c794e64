"""`python -m medqa_exp.show` is `medqa-exp show`."""

from medqa_exp.cli.main import main

if __name__ == "__main__":
    main("show")
