"""`python -m medqa_exp.report` is `medqa-exp report`."""

from medqa_exp.cli.main import main

if __name__ == "__main__":
    main("report")
