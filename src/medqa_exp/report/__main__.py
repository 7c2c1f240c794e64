"""`python -m medqa_exp.report` is `medqa-exp report`."""

from medqa_exp.cli.main import main as dispatch


def main() -> None:
    dispatch("report")


if __name__ == "__main__":
    main()
