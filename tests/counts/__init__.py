"""What each public fit asks of a GPU, counted on the emulator: `python -m tests.counts`."""
