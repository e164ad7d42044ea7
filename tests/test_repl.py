"""The shell: how it cuts input, as a piped script, and on the screen of a real terminal."""

import re
import stat
import sys

import pexpect
import pyte
import pytest
from click.testing import CliRunner

from dpsql.cli import main
from dpsql.demo import create_shop
from dpsql.repl.commands import COMMANDS
from dpsql.repl.statements import Command, is_ready, split

COUNT = "SELECT COUNT(*) AS n FROM customers"
ENDLESS = "SELECT SUM(a.i * b.i) FROM range(1000000) a(i), range(1000000) b(i)"
CTRL_C, CTRL_D, CTRL_R, UP = "\x03", "\x04", "\x12", "\x1b[A"


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT 'a;''b\\'",
        "SELECT E'a\\';b'",
        'SELECT "a;""\\q"',
        "SELECT $$a;'$$, $x$ $$; $x$",
        "SELECT 1 -- it's; \\q\n+ 2",
        "SELECT /* a /* b; */ c'; */ 1",
        "SELECT a$b$, $1, date'\\'",
        "SELECT\nexit\nFROM t",
    ],
)
def test_semicolon_ends_a_statement_only_outside_quotes_and_comments(sql):
    assert split(f"{sql}; -- next\n{sql};;") == ([sql, sql], "")
    assert not is_ready(sql)


@pytest.mark.parametrize("text", ["SELECT 'a;", 'SELECT "a;', "SELECT $t$;", "/* /* */;", "E'\\';"])
def test_unclosed_quote_asks_for_more(text):
    assert split(text) == ([], text)


def test_command_takes_its_line_and_leaves_the_statement_around_it():
    steps = [Command("\\epsilon", "0.1"), "SELECT \n1", Command("\\q")]
    assert split("SELECT \\epsilon 0.1;\r\n1; quit") == (steps, "")


def test_explain_takes_the_statement_before_it():
    assert split("SELECT\n1 \\explain") == ([Command("\\explain", "SELECT\n1")], "")
    assert split("SELECT\n1 \\explain 1, 2") == ([Command("\\explain", "1, 2 SELECT\n1")], "")


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    """The demo's data, with a budget that allows answers without noise."""
    database = create_shop(tmp_path_factory.mktemp("shop"))
    schema = database.with_suffix(".yaml")
    schema.write_text(schema.read_text().replace("  epsilon: 10\n", "  epsilon: 1000000\n"))
    return [str(database), "--ledger", ":memory:", "--epsilon", "1000"]


@pytest.fixture
def script(shop):
    def run(text, *options):
        return CliRunner().invoke(main, ["repl", *shop, *options], input=text)

    return run


def test_script_runs_every_statement_even_the_last_without_a_semicolon(script):
    done = script(f"\ufeff{COUNT}; {COUNT};\n\\epsilon 2000\n\\timing\n{COUNT}")
    assert (done.exit_code, done.stdout.count("20000 ± 0")) == (0, 3)
    assert re.findall(r"Cost ε = \d+|Replayed|Time:", done.stderr) == [
        "Cost ε = 1000",
        "Replayed",
        "Cost ε = 2000",
        "Time:",
    ]


def test_script_goes_on_after_an_error_unless_told_to_stop(script):
    text = f"SELECT age FROM customers; \\nope\n{COUNT};"
    going, stopping = script(text), script(text, "--stop-on-error")
    assert (going.exit_code, stopping.exit_code) == (3, 3)
    assert "20000" in going.stdout
    assert stopping.stdout == ""


def test_script_ends_at_quit(script):
    assert script(f"\\q\n{COUNT};").output == ""


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("\\d", "customers | id names the person"),
        ('\\d "Customers"', "| free, plus, premium"),
        ("\\d custmers", "Did you mean customers?"),
        ("\\budgte", "Did you mean \\budget?"),
        ("\\budget now", "takes no argument"),
        (f"{COUNT};\\budget", f"| 1000 | 0 | {COUNT}"),
        ("\\epsilon 0\n\\epsilon", "Each query costs ε = 1000."),
        ("\\delta 1e-6\nSELECT DISTINCT town FROM customers;", "Cost ε = 1000, δ = 1e-6"),
        (f"\\explain 0.1, 1 {COUNT};", "would cost ε = 0.1 or 1."),
        (f"\\explain {COUNT}\n\\explain 3", "would cost ε = 3."),
        (f"{COUNT};\\fresh", "ε = 998000 of 1000000 remains"),
        (f"\\margin 10 {COUNT}", "± 10 |     0.3"),
        ("SELECT SUM(visits)\nFROM customers \\margin 1% rows=500 typical = 8", "± 40 |    7.49"),
        ("\\margin", "takes a margin first"),
        (f"SET dpsql.epsilon = 3; {COUNT};", "Cost ε = 3;"),
        ("\\epsilon 1/4\nSHOW dpsql.epsilon;", " 0.25\n"),
        ("\\explain", "no query yet"),
        ("\\plot", "no result yet"),
        ("\\timing maybe", "takes on or off"),
        ("SELECT 'unclosed;", "Refused: "),
    ],
)
def test_command_answers(script, text, expected):
    assert expected in script(text).output


def test_help_lists_every_command(script):
    assert re.findall(r"^  (\S+)", script("help").stdout, re.MULTILINE) == list(COMMANDS)


class Terminal:
    """A dpsql process on a pseudo-terminal, and the screen that it draws."""

    def __init__(self, arguments):
        self.process = pexpect.spawn(
            sys.executable, ["-m", "dpsql", *arguments], dimensions=(60, 80), encoding="utf-8"
        )
        self.screen = pyte.Screen(80, 60)
        # The toolbar appears only once the terminal has said where its cursor is.
        self.screen.write_process_input = self.process.send
        self.stream = pyte.Stream(self.screen)

    @property
    def text(self):
        return "\n".join(line.rstrip() for line in self.screen.display)

    def see(self, pattern):
        while not re.search(pattern, self.text):
            try:
                self.stream.feed(self.process.read_nonblocking(65536, timeout=60))
            except (pexpect.TIMEOUT, pexpect.EOF):
                pytest.fail(f"{pattern!r} is not on the screen:\n{self.text}")

    def type(self, keys, until):
        self.process.send(keys)
        self.see(until)

    def enter(self, line, until=""):
        """Type a line, and wait for its output and then for an empty prompt."""
        self.type(f"{line}\r", rf"(?s){until}.*\nshop=>\n+ ε = ")

    def exit_code(self):
        self.process.expect(pexpect.EOF, timeout=60)
        assert "Traceback" not in self.process.before
        return self.process.wait()


@pytest.fixture
def start(tmp_path, monkeypatch):
    for name in ("NO_COLOR", "PROMPT_TOOLKIT_NO_CPR", "COLUMNS", "LINES"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setenv("PAGER", "tail -n 3")
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    terminals = []

    def start(*arguments, until="per query"):
        terminals.append(Terminal(arguments))
        terminals[-1].see(until)
        return terminals[-1]

    yield start
    for terminal in terminals:
        terminal.process.close(force=True)


def test_multi_line_query_is_highlighted_answered_and_plotted(start, shop):
    terminal = start("repl", *shop)
    terminal.see("ε = 1000 per query │ ■+ 1000000 of 1000000 remains")
    terminal.type("SELECT plan, COUNT(*) AS n -- no end;\r", r"\n    ->")
    line = terminal.screen.buffer[terminal.screen.cursor.y - 1]
    assert [line[x].fg for x in (7, 14, 36)] == ["blue", "default", "brightblack"]
    terminal.enter("FROM customers GROUP BY 1;", r"premium \| +\d+ ± 0.*Cost ε = 1000")
    terminal.see("per query │ ■+ 999000 of 1000000 remains")
    terminal.enter("\\plot", r"free +│█+● +\d+ ± 0")
    terminal.enter("\\epsilon 1e6", "Each query")
    terminal.see("ε = 1000000 per query .* too little")
    terminal.enter("\\fresh", "Budget exhausted")
    terminal.process.send("\\q\r")
    assert terminal.exit_code() == 0


def test_tab_completes_from_the_schema(start, shop):
    terminal = start("repl", *shop)
    terminal.type("sel\t", "=> select")
    terminal.type(" count_i\t", "select count_if")
    terminal.type("(news\t", r"\(newsletter")
    terminal.type(") from c\t", "from customers")
    terminal.type(" where plan = 'p\t", r"'plus' +plan\n +'premium' +plan")
    terminal.type("r\t", "= 'premium'")
    terminal.enter(";", "1 row")
    terminal.type("\\bu\t", r"=> \\budget")


def test_ctrl_c_clears_the_input_or_cancels_the_query(start, shop):
    terminal = start("repl", *shop)
    terminal.type("SELECT 'never closed\r", "->")
    terminal.type(CTRL_C, r"\nshop=>\n+ ε = ")
    terminal.type(f"{ENDLESS}; {COUNT};\r", "Running. Ctrl-C cancels.")
    terminal.type(CTRL_C, r"Cancelled: .*\nshop=>\n+ ε = ")
    assert "Running" not in terminal.text
    assert "20000" not in terminal.text
    terminal.enter(f"{COUNT};", "20000 ± 0")


def test_query_command_shows_a_spinner_and_stops_at_ctrl_c(start, shop):
    terminal = start("query", *shop, ENDLESS, until="Running")
    terminal.type(CTRL_C, "Cancelled: ")
    assert not terminal.screen.cursor.hidden
    assert terminal.exit_code() == 130


def test_long_result_is_cut_and_can_be_paged(start, shop):
    terminal = start("repl", *shop)
    terminal.enter(
        "SELECT visits, COUNT(*) FROM customers GROUP BY 1 ORDER BY 1 NULLS FIRST;", "more"
    )
    assert " 100 |" not in terminal.text
    terminal.enter("\\page", r" 100 \|")


def test_history_outlives_the_shell_and_is_private(start, shop, tmp_path):
    first = start("repl", *shop)
    first.enter("SELECT 6 * 7\rAS answer;", "42")
    first.enter("\\timing", "Timing is on")
    first.process.send(CTRL_D)
    assert first.exit_code() == 0
    assert stat.S_IMODE((tmp_path / "dpsql" / "history").stat().st_mode) == 0o600
    second = start("repl", *shop)
    second.type(UP, r"=> \\timing")
    second.type(f"{CTRL_R}answer\r", r"=> SELECT 6 \* 7\n +-> AS answer;")


def test_shell_works_where_history_cannot_be_saved(start, shop, tmp_path):
    (tmp_path / "dpsql").touch()
    assert "History will not be saved" in start("repl", *shop).text


def test_demo_opens_the_shell_on_a_terminal(start):
    terminal = start("demo")
    terminal.enter("SELECT AVG(age) FROM customers;", "ε = 7 of 10 remains")
    terminal.process.send("exit\r")
    assert terminal.exit_code() == 0
