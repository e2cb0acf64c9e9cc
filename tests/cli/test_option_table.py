"""What holds for all commands: one meaning an option, a true help, and no input written over."""

import re
import shlex
from collections import defaultdict
from pathlib import Path

import pytest
from command_line import APP, run
from typer.main import get_command

import conefold as cf

ROOT = Path(__file__).parents[2]
GROUP = get_command(APP)
OPTIONS = {
    name: [it for it in command.params if it.param_type_name == "option"]
    for name, command in GROUP.commands.items()
}


def check_parses(text):
    """Each line of `text` that calls a command is one that the command takes. Count them."""
    lines = re.findall(r"^ *conefold ([a-z]+ .*|demo)$", text.replace("\\\n", ""), re.MULTILINE)
    for line in lines:
        name, *words = shlex.split(line, comments=True)
        if "--help" not in words:
            GROUP.commands[name].make_context(name, words)
    return len(lines)


def test_the_list_of_commands():
    assert run("--version").stdout == f"conefold {cf.__version__}\n"
    modules = Path(cf.__file__).with_name("cli").glob("commands/[a-z]*.py")
    assert set(OPTIONS) == {path.stem for path in modules}
    assert "..." not in run("--help").stdout.partition("Commands:")[2]


def test_an_option_is_the_same_in_every_command():
    forms = defaultdict(set)
    for options in OPTIONS.values():
        for it in options:
            purpose = None if it.name == "out" else it.help  # which lists the command's formats
            forms[it.opts[0]].add((it.metavar, it.is_flag, it.multiple, purpose))
    assert {flag: form for flag, form in forms.items() if len(form) > 1} == {}


@pytest.mark.parametrize("name", OPTIONS)
def test_the_help_has_every_option_and_examples_that_parse(name):
    text, _, examples = run(f"{name} --help").stdout.partition("Examples:")
    assert all(re.search(rf"^  {it.opts[0]} ", text, re.MULTILINE) for it in OPTIONS[name])
    assert check_parses(examples) >= 2


def test_the_manual_has_every_option_and_lines_that_parse():
    pages = [page.read_text("utf-8") for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]]
    assert sum(map(check_parses, re.findall(r"```sh\n(.*?)```", "".join(pages), re.DOTALL))) > 30
    page = (ROOT / "docs/command-line.md").read_text("utf-8")
    flags = {it.opts[0] for options in OPTIONS.values() for it in options}
    assert flags <= set(re.findall(r"--[a-z-]+", page))


@pytest.mark.parametrize(
    "line",
    [
        "regions net.npz --data rows.parquet --principal --out rows.parquet",
        "boundary net.npz --data rows.parquet --principal --out link.parquet",
        "preimage net.npz --data rows.parquet --principal --class 0 --out ./rows.parquet",
        "fit net.npz --target 0 --out net.npz",
    ],
)
def test_no_command_writes_over_what_it_reads(line, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    cf.Network([cf.Layer([[1, 0], [0, 1]])]).save("net.npz")
    Path("rows.parquet").write_text("0,1\n1,0\n2,3\n")  # a table is known by its contents
    Path("link.parquet").hardlink_to("rows.parquet")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    assert "that is read; choose another name" in run(line, 2).stderr
    assert {path: path.read_bytes() for path in Path().iterdir()} == before
