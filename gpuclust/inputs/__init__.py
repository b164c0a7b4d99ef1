"""The border between the caller's objects and the back ends' arrays.

`arrays` and `sparse` read anything array-like where it lives, so that its shape and place can
choose the device. `points` then moves it to that device and checks its values against `ranges`.
`metric_names` finds a metric, which turns rows into points under a p-norm or into a matrix
(`metrics`), or measures them on the host (`host_metrics`). `weights` and `parameters` check the
remaining arguments. The other modules prepare the input of particular methods.
"""
