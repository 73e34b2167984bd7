"""Converting folders: on this machine's cores or on a cluster, resumably, with a report. It prints nothing.

`folders` holds the entry points. It has `plan` make a `task` for each file, `scheduling` run them, and `report` record
each `outcome`. What a task does with its file is its job, from `jobs`.
"""
