"""Tables as people keep them, read in stages.

`cells` turns a file into pages of text, and `vendors` gives a header to the formats that have none. `headings` holds
the one table of spellings. `layout` finds the table on a page, and `sheet` is the result, whose `numbers` and `clock`
times are read on demand. `series` tells its curves apart. `pet`, `blood` and `therapy` say what the columns mean, and
each keeps an `account` of that for the user.
"""
