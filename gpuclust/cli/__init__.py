"""The command line, a thin layer over the library.

`main` lists the commands and turns failures into one message and an exit status. A command is a
module with a class `Options`, whose typed fields declare its arguments, and `run(options)`. It
reaches the library through `lib`, so that `--help` answers at once.

Commands share groups of options: `files` reads a table and writes its rows, `points` turns the
table into points, and `estimators` lists what `cluster` can fit. `summary` prints the results.
"""
