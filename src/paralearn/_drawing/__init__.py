"""Pictures and reports.

A diagram becomes an `outline` (what to show), a `layout` (where), `shapes` (by `paint`), and at
last `svg`. Only that last step knows a file format or a colour.
"""
