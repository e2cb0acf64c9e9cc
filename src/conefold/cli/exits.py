"""The exit codes, which mean the same for every command."""

from enum import IntEnum


class Exit(IntEnum):
    FAILED = 1  # through no fault of the input
    BAD_INPUT = 2
    TIMEOUT = 3
    INTERRUPTED = 130  # as a shell reports SIGINT
    CLOSED_PIPE = 141  # and SIGPIPE
