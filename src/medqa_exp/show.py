"""`python -m medqa_exp.show` is `medqa-exp show`."""

from medqa_exp.cli.main import main as dispatch


def main() -> None:
    dispatch("show")


if __name__ == "__main__":
    main()
