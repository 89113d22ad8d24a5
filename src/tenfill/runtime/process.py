"""What this process is for."""

is_command = False  # Set if it runs one `tenfill` command, and nothing else.
