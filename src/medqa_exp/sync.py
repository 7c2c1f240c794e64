"""`python -m medqa_exp.sync` is `medqa-exp sync`."""

from medqa_exp.cli.main import main as dispatch


def main() -> None:
    dispatch("sync")


if __name__ == "__main__":
    main()
