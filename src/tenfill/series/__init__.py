"""The model of series in time, which `Completer` uses where the data lie along a line. See docs/time.md."""
