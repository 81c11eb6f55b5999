"""Find the table in a file, however it was saved. Nothing here is particular to SVMs.

`source` turns a path into lines, `delimited` and `workbook` turn those or a sheet into a `grid` of cells, `table` and
`header` find the names and the rows in it, and `cells` and `matrix` turn its text into numbers. An ARFF file declares
its table, which `attributes` reads.
"""
