"""Runs the command line as `python -m gpuclust`."""

from gpuclust.cli.main import console

if __name__ == "__main__":
    console()
