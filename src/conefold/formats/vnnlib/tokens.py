"""The words and brackets of a file, with the line that each is on."""

import re

from conefold.errors import InputError
from conefold.wording import quoted

# A comment, a bracket, a string, or a word with its indices: X[0, 1] and "Real [2]" are one token.
_TOKEN = re.compile(r""";.*|([()]|"[^"\n]*"|[^\s()\[;"]+(?:\s*\[[^\][();]*\])?|\S)""")


class Tokens:
    """A cursor. `position` is where the token last taken starts in the text."""

    def __init__(self, text: str) -> None:
        self._text = text
        self._matches = (match for match in _TOKEN.finditer(text) if match[1])
        self.position = self._command = 0

    def start_command(self) -> str | None:
        """The keyword of the next command at the top level, or None at the end of the file."""
        match = next(self._matches, None)
        if match is None:
            return None
        self.position = self._command = match.start()
        if match[1] == ")":
            raise InputError("this ) closes nothing; remove it, or add the ( that is missing")
        if match[1] != "(":
            raise InputError(
                f"{quoted(match[1])} stands outside any command; start a comment with ;"
            )
        return self.take()

    def take(self) -> str:
        match = next(self._matches, None)
        if match is None:
            self.position = self._command
            raise InputError(
                "the file ends before this command is closed; add the missing ), "
                "or fetch the file again if it is truncated"
            )
        self.position = match.start()
        return match[1]

    def expect(self, wanted: str, form: str) -> None:
        """Take the token `wanted`, which the command of this `form` needs next."""
        if (token := self.take()) != wanted:
            raise InputError(f"found {quoted(token)} where {wanted} should be; write {form}")

    @property
    def line(self) -> int:
        return self._text.count("\n", 0, self.position) + 1
