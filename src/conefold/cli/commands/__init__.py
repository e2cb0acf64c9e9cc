"""One module a command, listed in `conefold.cli.app`. Its function `command` runs it.

That function's docstring is the help, and ends in a section "Examples:". Its parameters are typer's
annotated ones, or the shared groups such as `ModelOptions`. It raises `InputError` for bad input
and `Incomplete` when time runs out, and the application does the rest.
"""
