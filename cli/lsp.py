"""`pdecm lsp`"""

from typing import Annotated

import typer

Stdio = Annotated[bool, typer.Option("--stdio", hidden=True)]  # the only transport, but many clients ask for it


def command(stdio: Stdio = True) -> None:
    """Serve an editor, by the Language Server Protocol on standard input and output."""
    from pdecm.editor.server import server

    raise typer.Exit(server.serve())
