"""The process of the `tenfill` command, and of `python -m tenfill`."""

from tenfill.cli import main
from tenfill.runtime import process


def run() -> None:
    """Run the command that the arguments name, and exit."""
    process.is_command = True
    main(prog_name="tenfill")


if __name__ == "__main__":
    run()
