"""Where a call runs, and how its rows get there.

`selection` chooses the device from the work that `effort` estimates. A `job.Job` is one call's stay
on that device, and hands results back in the caller's kind of array. Those that few callers read
may be left `waiting`. A method that needs all rows at once starts its job with `job.running`.

A method that can work in blocks describes its input as a `datasets.Dataset`, names its
`footprint.Footprint`, and passes one algorithm to the job that `datasets.running_on` starts:

    with running_on(device, work, footprint, Dataset(matrix, metric)) as job:
        result = job.give(job.run(algorithm, *arguments))

The algorithm receives `algorithms.blocks.Blocks`: all rows in memory if they fit, and otherwise
`streaming.StreamedBlocks`, whose intermediate results `store` moves to temporary files if the host
has no room. `gpuclust.dask` passes the same algorithm blocks on a cluster.
"""
