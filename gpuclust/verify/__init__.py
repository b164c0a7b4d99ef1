"""Checks a device against the reference back end, for `gpuclust verify` and the GPU script.

`cases` holds public calls on small, awkward inputs. `comparison` makes each call twice, on the
device and with `device="reference"`, and says how the results differ.
"""
