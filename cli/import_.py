"""`pdecm import`: another tool's network as a model."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from pdecm.cli.failures import reporting


def command(file: Annotated[Path, typer.Argument(help="A BIF, XMLBIF, Hugin NET, GeNIe XDSL or UAI file.")]) -> None:
    """Print another tool's Bayesian network, Markov network or influence diagram as a model."""
    from pdecm.importers.files import read_network_file
    from pdecm.importers.formats import read_network
    from pdecm.importers.writer import write_model

    source = read_network_file(file)
    with reporting(source=source):
        model = write_model(read_network(source))
    sys.stdout.buffer.write(model.encode())  # a model is UTF-8, whatever the terminal's encoding
