"""One module a command, found by its name. Its function `command` runs it.

That function's docstring is the help, and ends in a section "Examples:". Its parameters are typer's
annotated ones, or the groups in `conefold.cli.options` and `conefold.cli.domains`. It raises
`InputError` for bad input and `Incomplete` when time runs out, and the application does the rest.
"""
