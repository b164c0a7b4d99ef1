"""Users' files in, labels out.

    table = formats.read_table(path)
    prepared = Preparation(lat="lat", lon="lon").fit(table)
    formats.write_labels(output, table, DBSCAN(eps, metric=prepared.metric).fit_predict(prepared.X))

`formats` opens a file as a `table.Table` and writes the result atomically. `cells` holds a table in
DuckDB as it was read, so that it can be written back unaltered; `delimited`, `workbook` and
`records` fill it from CSV, Excel, and Parquet or JSON Lines, once `packing` has checked the bytes.
`dialect` and `first_lines` find a text file's layout, and `notation` how it writes numbers.
`matrices` reads NumPy's and SciPy's formats. `preparation` turns a table into points, and remembers
how for new rows. `columns`, `times` and `units` read what users call their columns, dates and
distances.
"""
