"""The real server, over its standard input and output. In a model's text, ‸ marks the cursor."""

import asyncio
import re
import sys

import psutil
import pytest
import pytest_lsp
from lsprotocol import types as lsp
from pygls.exceptions import JsonRpcException

from pdecm.compiler.check.calls import AGGREGATES, FUNCTIONS

pytestmark = pytest.mark.asyncio(loop_scope="module")

MODEL = """param n = 10 * 10
logvar X in 1..n
# How <b>late</b> a task is.
prv Late(X): {no, bit, "very much"}  # at the start
action Help(X): bool
prob Late(X) = [0.5, 0.3, 0.2]
observe Late(X) = no where X <= 10
utility gain = Help(X) * (if Late(X) == no then 3 else -1)
"""
SLOW = """logvar T in 1..5000
prv W(T): bool
parfactor g = exp(W(T) == W(T + 1))
‸sampling s { sites W(T); reconstruct W(T); criterion mpm; steps 2000 }"""


async def until(condition):
    async with asyncio.timeout(30):
        while not condition():
            await asyncio.sleep(0.01)


@pytest_lsp.fixture(
    scope="module",
    loop_scope="module",
    config=pytest_lsp.ClientServerConfig(server_command=[sys.executable, "-m", "pdecm", "lsp"]),
)
async def client(lsp_client: pytest_lsp.LanguageClient):
    lsp_client.lens_refreshes = asyncio.Queue()
    lsp_client.feature(lsp.WORKSPACE_CODE_LENS_REFRESH)(lambda *_: lsp_client.lens_refreshes.put_nowait(None))
    capabilities = pytest_lsp.client_capabilities("visual-studio-code")
    capabilities.workspace.code_lens = lsp.CodeLensWorkspaceClientCapabilities(refresh_support=True)
    capabilities.text_document.completion.completion_item.documentation_format = ["plaintext"]
    lsp_client.server = (await lsp_client.initialize_session(lsp.InitializeParams(capabilities))).capabilities
    yield
    await lsp_client.shutdown_session()


class Buffer:
    def __init__(self, client, path):
        self.client, self.path, self.version = client, path, 0
        self.id = lsp.TextDocumentIdentifier(path.as_uri())

    def type(self, marked):
        before = marked.split("‸")[0].split("\n")
        self.cursor = lsp.Position(len(before) - 1, len(before[-1].encode("utf-16-le")) // 2)
        self.text, self.version = marked.replace("‸", ""), self.version + 1
        self.client.diagnostics.pop(self.id.uri, None)
        if self.version == 1:
            item = lsp.TextDocumentItem(self.id.uri, "pdecm", 1, self.text)
            self.client.text_document_did_open(lsp.DidOpenTextDocumentParams(item))
        else:
            changes = [lsp.TextDocumentContentChangeWholeDocument(self.text)]
            versioned = lsp.VersionedTextDocumentIdentifier(self.version, self.id.uri)
            self.client.text_document_did_change(lsp.DidChangeTextDocumentParams(versioned, changes))

    async def ask(self, method, **more):
        return await self.client.protocol.send_request_async(
            method, lsp.METHOD_TO_TYPES[method][2](text_document=self.id, **more)
        )

    async def ask_here(self, method, **more):
        return await self.ask(method, position=self.cursor, **more)

    async def diagnostics(self, wanted=lambda found: True):
        published = self.client.diagnostics
        await until(lambda: self.id.uri in published and wanted(published[self.id.uri]))
        return list(published[self.id.uri])

    async def lenses(self):
        return [lens.command for lens in await self.ask(lsp.TEXT_DOCUMENT_CODE_LENS)]

    async def execute(self, command):
        return await self.client.workspace_execute_command_async(
            lsp.ExecuteCommandParams(command.command, command.arguments)
        )

    async def run(self, command):
        await self.execute(command)
        async with asyncio.timeout(60):
            while any("Cancel" in lens.title for lens in await self.lenses()):
                await self.client.lens_refreshes.get()
        return await self.lenses()

    def offset(self, position):
        lines = self.text.split("\n")
        start = lines[position.line].encode("utf-16-le")[: 2 * position.character].decode("utf-16-le")
        return sum(len(line) + 1 for line in lines[: position.line]) + len(start)

    def within(self, place):
        return self.text[self.offset(place.start) : self.offset(place.end)]

    def edited(self, edits):
        text = self.text
        for edit in sorted(edits, key=lambda edit: edit.range.start, reverse=True):
            text = text[: self.offset(edit.range.start)] + edit.new_text + text[self.offset(edit.range.end) :]
        return text


@pytest.fixture
def buffer(client, tmp_path):
    opened = Buffer(client, tmp_path / "my mödel.pdecm")
    yield opened
    client.text_document_did_close(lsp.DidCloseTextDocumentParams(opened.id))


async def test_errors_and_warnings_follow_the_typing(buffer):
    buffer.type(MODEL + "prv Half(X\nquery Half(X)\nquery Lat(X)")
    assert [(found.range.start.line, found.severity) for found in await buffer.diagnostics()] == [(8, 1), (10, 1)]
    buffer.type(MODEL + "param spare = 1")
    (unused,) = await buffer.diagnostics()
    assert (buffer.within(unused.range), unused.severity) == ("spare", lsp.DiagnosticSeverity.Warning)
    buffer.type(MODEL)
    assert await buffer.diagnostics() == []


async def test_errors_of_the_whole_model_and_of_limits(buffer):
    buffer.type(MODEL + "prob Late(1) = [1, 0, 0]")
    (clash,) = await buffer.diagnostics(bool)
    assert (clash.range.start.line, clash.related_information[0].location.range.start.line) == (8, 5)
    buffer.type(MODEL + "query Late(50)\nscenario few { n = 5 }")
    await buffer.diagnostics(lambda found: found and "few" in found[0].message)
    buffer.type(MODEL + "query " + "(" * 10_000)
    assert "limit" in (await buffer.diagnostics())[0].message


async def test_a_model_too_large_to_ground_gets_a_note(buffer):
    chain = "logvar T in 1..15000000\nprv A(T): bool\nparfactor g = 1 + (A(T) == A(T + 1))\n"
    buffer.type(chain)
    (note,) = await buffer.diagnostics(bool)
    assert (note.range.start.line, note.severity) == (2, lsp.DiagnosticSeverity.Information)
    assert "the whole model was not checked" in note.message
    assert max(server.memory_info().rss for server in psutil.Process().children()) < 500e6
    buffer.type(chain + "query B")
    await buffer.diagnostics(lambda found: [each.severity for each in found] == [lsp.DiagnosticSeverity.Error])


async def test_a_cell_that_cannot_occur_is_no_error(buffer):
    people = "logvar X in 1..4\nprv A(X): bool\nprob A(X) = 0.5\nprv B: bool\n"
    ratio = "prob B = (count(A(X) for X where X > 1) + {}) / (count(A(X) for X) + 1)"
    buffer.type(people + ratio.format(2))
    assert "a probability of B" in (await buffer.diagnostics(bool))[0].message
    buffer.type(people + ratio.format(1) + "\nprv Spare: bool\nparfactor g = 1 + B * Spare")
    assert "shifts the distribution" in (await buffer.diagnostics(bool))[0].message


async def test_a_data_file_is_watched(buffer, tmp_path):
    buffer.type('logvar X from "a.csv"[id]\ndata Fee(X): number from "a.csv"[fee]\nquery sum(Fee(X) for X)')
    await buffer.diagnostics(lambda found: found and "does not exist" in found[0].message)
    (tmp_path / "a.csv").write_text("id,fee\n1,2\n2,lots\n")
    await buffer.diagnostics(lambda found: found and "row 3" in found[0].message)
    (tmp_path / "a.csv").write_text("id,fee\n1,2\n2,3\n")
    assert await buffer.diagnostics(lambda found: not found) == []


@pytest.mark.parametrize("start", ["", "\ufeff", "# \x0c \u2028\r\n"])
async def test_positions_after_text_beyond_ascii(buffer, start):
    buffer.type(start + 'param é = "😀😀" param 病 = ‸é query 病 == é and wrong')
    assert [buffer.within(found.range) for found in await buffer.diagnostics()] == ["wrong"]
    assert buffer.within((await buffer.ask_here(lsp.TEXT_DOCUMENT_DEFINITION)).range) == "é"


@pytest.mark.parametrize(
    ("typed", "first", "absent"),
    [
        ("re‸", ["param", "logvar"], "Late"),
        ("solve ‸", ["meu", "relia", "map", "logz"], "param"),
        ("restrict ‸", ["Help"], "Late"),
        ("param p ~ ‸", ["normal", "lognormal", "beta"], "poisson"),
        ("restrict Help(X) = true ‸", ["and", "at"], "Late"),
        ("restrict Help(X) = true at ‸", ["least", "most"], "at"),
        ("observe L‸", ["Late"], "Help"),
        ("observe Late(‸)", ["X"], "Help"),
        ("observe Late(X) = ‸", ["no", "bit", '"very much"'], "param"),
        ("query Late(X) not in {no, ‸}", ["no", "bit"], "param"),
        ("query 1 + ‸", ["n", "X", "Late", "Help", "count"], "no"),
        ("prv New(‸", ["X"], "n"),
        ("prv ‸", [], "Late"),
        ("# ‸", [], "param"),
        ("utility u(Help(X), Late(X)) {\n  ‸\n}", ["false", "true", "_"], "no"),
        ("utility u(Help(X), Late(X)) {\n  true, {no, bit}: 1\n  false, b‸", ["no", "bit", '"very much"'], "true"),
        ('prob New | Late(1), Help(1) { "‸": 1 }', ["no", "bit", '"very much"'], "true"),
        ("utility u(Late(X)) { no: ‸ }", ["n"], "bit"),
        ("sampling s {\n  steps 2\n  ‸\n}", ["sites", "reconstruct"], "n"),
        ("sampling s { criterion ‸", ["map", "mpm", "meu"], "n"),
        ("scenario s { ‸ }", ["n"], "X"),
        ('logvar Y from "a.csv"[‸]', ["id", '"first name"', '"data"'], "n"),
        ('param f = "a.csv"\ndata D(X): number from f[id, "fi‸', ["id", '"first name"'], "n"),
        ('logvar Y from "absent.csv"[‸', [], "n"),
        ("prv Owner: ‸", ["bool", "n", "X"], "Late"),
        ("prv Owner: X\ndata Fee(X): number = X\nquery Fee(‸", ["X", "Owner"], "Late"),
    ],
)
async def test_completion(buffer, tmp_path, typed, first, absent):
    (tmp_path / "a.csv").write_text("id;first name;data\n1;Al;2\n")
    buffer.type(MODEL + typed)
    items = sorted(await buffer.ask_here(lsp.TEXT_DOCUMENT_COMPLETION), key=lambda item: item.sort_text)
    labels = [item.label for item in items]
    assert labels[: len(first)] == first
    assert absent not in labels


async def test_completion_replaces_the_word_and_knows_every_function(buffer):
    buffer.type(MODEL + "query 1 + La‸t + 2")
    items = {item.label: item for item in await buffer.ask_here(lsp.TEXT_DOCUMENT_COMPLETION)}
    assert buffer.edited([items["Late"].text_edit]).endswith("query 1 + Late + 2")
    assert items.keys() >= {*FUNCTIONS, *AGGREGATES, "expected", "cvar"}


async def test_signature_help(buffer):
    buffer.type(MODEL + "logvar W in {a, b}\nprv In(X, W): bool\nquery In(min(1, 2), ‸")
    shown = await buffer.ask_here(lsp.TEXT_DOCUMENT_SIGNATURE_HELP)
    assert (shown.signatures[0].label, shown.active_parameter) == ("In(X in 1..100, W in {a, b}): bool", 1)
    buffer.type(MODEL + "query sigmoid((1 + ‸")
    assert (await buffer.ask_here(lsp.TEXT_DOCUMENT_SIGNATURE_HELP)).signatures[0].label == "sigmoid(number)"


async def test_uniform_is_a_distribution_unless_it_is_a_value(buffer):
    buffer.type("prv Die: 1..6\nprob Die = uni‸form")
    assert "as likely" in (await buffer.ask_here(lsp.TEXT_DOCUMENT_HOVER)).contents.value
    assert {"uniform", "poisson", "softmax"} <= {
        item.label for item in await buffer.ask_here(lsp.TEXT_DOCUMENT_COMPLETION)
    }
    buffer.type("prv Dress: {uniform, plain}\nprob Dress = uni‸form")
    assert await buffer.ask_here(lsp.TEXT_DOCUMENT_HOVER) is None


async def test_hover(buffer):
    buffer.type(MODEL + "query La‸te(X)")
    async with asyncio.timeout(30):
        while "groups" not in (text := (await buffer.ask_here(lsp.TEXT_DOCUMENT_HOVER)).contents.value):
            await asyncio.sleep(0.01)
    assert text.split("\n\n") == [
        '```pdecm\nprv Late(X): {no, bit, "very much"}\n```',
        r"How \<b\>late\</b\> a task is. at the start",
        "X in 1..100: 100 members in 2 groups, of 90, 10",
    ]
    for typed, words in ("query ‸n +", "n = 100"), ("solve ‸meu", "expected utility"), ("query ‸log(2)", "natural"):
        buffer.type(MODEL + typed)
        assert words in (await buffer.ask_here(lsp.TEXT_DOCUMENT_HOVER)).contents.value


async def test_definition_and_references(buffer):
    buffer.type(MODEL + "query Late‸(1)")
    assert (await buffer.ask_here(lsp.TEXT_DOCUMENT_DEFINITION)).range.start == lsp.Position(3, 4)
    found = await buffer.ask_here(lsp.TEXT_DOCUMENT_REFERENCES, context=lsp.ReferenceContext(False))
    assert [place.range.start.line for place in found] == [5, 6, 7, 8]
    assert len(await buffer.ask_here(lsp.TEXT_DOCUMENT_DOCUMENT_HIGHLIGHT)) == 5


async def test_rename_leaves_the_same_word_in_its_other_roles(buffer):
    model = """param ‸{0} = 2  # steps
logvar X from "absent.csv"[steps]
prv A: bool
let Unused = {0} + X
utility steps = {0} * A
sampling s {{ sites A; criterion meu; steps {0} }}
scenario steps {{ {0} = 3 }}"""
    buffer.type(model.format("steps"))
    assert buffer.within(await buffer.ask_here(lsp.TEXT_DOCUMENT_PREPARE_RENAME)) == "steps"
    changes = (await buffer.ask_here(lsp.TEXT_DOCUMENT_RENAME, new_name="rounds")).changes
    assert buffer.edited(changes[buffer.id.uri]) == model.format("rounds").replace("‸", "")


@pytest.mark.parametrize(
    ("more", "name", "why"),
    [
        ("", "where", "reserved"),
        ("", "a b", "not a name"),
        ("", "Help", "line 5"),
        ("", "bit", "line 4"),
        ("+", "m", "syntax"),
    ],
)
async def test_a_rename_that_could_change_the_meaning_is_refused(buffer, more, name, why):
    buffer.type(MODEL + "query ‸n" + more)
    with pytest.raises(JsonRpcException, match=why):
        await buffer.ask_here(lsp.TEXT_DOCUMENT_RENAME, new_name=name)


async def test_outline(buffer):
    buffer.type(MODEL + "solve meu  # best")
    names = [entry.name for entry in await buffer.ask(lsp.TEXT_DOCUMENT_DOCUMENT_SYMBOL)]
    assert names == ["n", "X", "Late", "Help", "gain", "solve meu"]


async def test_semantic_tokens(buffer, client):
    buffer.type('param at = 1 action A: {"😀", b}\nrestrict A = b at most at  # c')
    data, line, start, found = (await buffer.ask(lsp.TEXT_DOCUMENT_SEMANTIC_TOKENS_FULL)).data, 0, 0, []
    for down, right, length, kind, _ in zip(*[iter(data)] * 5, strict=True):
        line, start = line + down, right if down else start + right
        text = buffer.within(lsp.Range(lsp.Position(line, start), lsp.Position(line, start + length)))
        found.append(f"{text}:{client.server.semantic_tokens_provider.legend.token_types[kind]}")
    assert " ".join(found[5:]) == (
        'A:method "😀":string b:enumMember restrict:keyword A:method =:operator b:enumMember '
        "at:keyword most:keyword at:parameter # c:comment"
    )


async def test_formatting(buffer):
    options = lsp.FormattingOptions(2, True)
    buffer.type('param a="😀"')
    assert buffer.edited(await buffer.ask(lsp.TEXT_DOCUMENT_FORMATTING, options=options)) == 'param a = "😀"\n'
    buffer.type("param a=")
    assert await buffer.ask(lsp.TEXT_DOCUMENT_FORMATTING, options=options) is None


@pytest.mark.parametrize(
    "typed", ["query ‸Lat(X)", "query Late(X) where X ‸= 1", "utility u(Late(X), Help(X)) {‸\n  no, _: 1\n}"]
)
async def test_a_quick_fix_leaves_no_error(buffer, typed):
    buffer.type(MODEL + typed)
    context = lsp.CodeActionContext(await buffer.diagnostics(bool), [lsp.CodeActionKind.QuickFix])
    (fix,) = await buffer.ask(
        lsp.TEXT_DOCUMENT_CODE_ACTION, range=lsp.Range(buffer.cursor, buffer.cursor), context=context
    )
    buffer.type(buffer.edited(fix.edit.changes[buffer.id.uri]))
    assert await buffer.diagnostics() == []


async def test_a_lens_runs_its_task_and_shows_the_answer_until_the_next_edit(buffer, tmp_path):
    buffer.type(MODEL + "‸solve meu\nscenario few { n = 5 }")
    await buffer.diagnostics()
    solve, scenario = await buffer.lenses()
    assert (solve.title, scenario.title) == ("Run", "Run")
    _, answer, _ = await buffer.run(solve)
    assert re.search(r"\b120\b.*optimal", answer.title)  # 10 * 3 + 90 * 1
    assert "Help" in await buffer.execute(answer)
    assert "Help" in (await buffer.ask_here(lsp.TEXT_DOCUMENT_HOVER)).contents.value
    assert re.search(r"\b15\b", (await buffer.run(scenario))[-1].title)
    buffer.type(MODEL + "solve meu\nquery wrong")
    assert [lens.title for lens in await buffer.lenses()] == ["Run", "Run"]
    assert "wrong is not declared" in (await buffer.run(solve))[1].title
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("by_an_edit", [False, True])
async def test_a_run_is_a_code_action_too_and_cancelling_ends_its_process(buffer, by_an_edit):
    buffer.type(SLOW)
    here = lsp.Range(buffer.cursor, buffer.cursor)
    (run,) = await buffer.ask(lsp.TEXT_DOCUMENT_CODE_ACTION, range=here, context=lsp.CodeActionContext([]))
    server = psutil.Process(buffer.client._server.pid)
    await buffer.diagnostics()
    assert server.children() == []
    await buffer.execute(run)
    await until(server.children)
    (cancel,) = await buffer.lenses()
    assert "Cancel" in cancel.title
    if by_an_edit:
        buffer.type(SLOW + " ")
    else:
        await buffer.execute(cancel)
    await until(lambda: not server.children())
    assert [lens.title for lens in await buffer.lenses()] == ["Run"]
