"""`python -m tenfill` runs the command."""

from tenfill.cli import main

if __name__ == "__main__":
    main(prog_name="tenfill")
