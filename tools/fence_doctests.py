"""For the API reference: Markdown would read a docstring's `>>>` lines as a quotation."""

import re

import griffe

DOCTEST = re.compile(r"^>>> .*(\n.+)*", re.MULTILINE)


class FenceDoctests(griffe.Extension):
    def on_instance(self, *, obj, **context):
        if obj.docstring:
            obj.docstring.value = DOCTEST.sub(r"```pycon\n\g<0>\n```", obj.docstring.value)
