"""`python -m medqa_exp.check` is `medqa-exp check`."""

from medqa_exp.cli.main import main as dispatch


def main() -> None:
    dispatch("check")


if __name__ == "__main__":
    main()
