"""Tables as people keep them, read in stages.

1. `cells` turns a file into pages of text, and `vendors` gives a header to the formats that have none.
2. `layout` finds each table's header, `turned` stands one upright, and `rows` tells data from names and remarks.
3. `sheet` makes its `columns`, each with a unit and with a role from the one table of spellings in `headings`.
4. `numbers`, `elapsed` and `clock` read cells on demand, and `series` tells the rows of different curves apart.
5. `pet` with `frames`, `blood` with `blood_series`, and `therapy` say what the columns mean, and keep an `account`.
"""
