"""`pdecm lsp`"""

from typing import Annotated

from pdecm.cli.failures import Exit
from pdecm.cli.parameters import Option

Stdio = Annotated[bool, Option("--stdio", hidden=True)]  # the only transport, but many clients ask for it


def command(stdio: Stdio = True) -> None:
    """Serve an editor, by the Language Server Protocol on standard input and output."""
    from pdecm.editor.server import server

    raise Exit(server.serve())
