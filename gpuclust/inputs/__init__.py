"""The border between the caller's objects and the back ends' arrays.

`arrays` reads anything array-like where it lives, so that its shape and place can choose the
device. A `job.Job` then moves it to that device, checks it there and hands results back in the
caller's kind of array. `metrics` turns every metric into a p-norm or a matrix, which is all that
back ends know, and `host_metrics` serves those that are neither. `sparse` reads compressed rows
and `graphs` checks sparse distances. `weights` and `parameters` check the remaining arguments,
and `results` finds room for a large result.
"""
