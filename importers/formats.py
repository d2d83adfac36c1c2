"""Each format's reader, which is loaded only when it is needed."""

from pathlib import Path

from pdecm.datafiles.reading import NetworkReading
from pdecm.importers.distributions import settle_tables
from pdecm.importers.files import NetworkFile
from pdecm.importers.network import ImportedNetwork


def read_network(file: NetworkFile) -> ImportedNetwork:
    network = _as_written(file)
    settle_tables(network)
    variables = sum(node.is_variable for node in network.nodes.values())
    name = Path(file.name).name
    notes = tuple(network.notes)
    network.readings.append(
        NetworkReading(name, None, variables, 0, {}, encoding=file.guessed_encoding, format=file.format, notes=notes)
    )
    if file.evidence:
        from pdecm.importers.uai import read_evidence

        network.evidence = read_evidence(file.evidence, network)
        network.evidence_file = file.evidence.name
        name = Path(file.evidence.name).name
        network.readings.append(NetworkReading(name, None, len(network.evidence), 0, {}, format="evidence"))
    return network


def _as_written(file: NetworkFile) -> ImportedNetwork:
    match file.format:
        case "BIF":
            from pdecm.importers.bif import read_bif

            return read_bif(file.text)
        case "UAI":
            from pdecm.importers.uai import read_uai

            return read_uai(file.text)
        case "Hugin NET":
            from pdecm.importers.hugin import read_hugin

            return read_hugin(file.text)
        case "XDSL":
            from pdecm.importers.xdsl import read_xdsl

            return read_xdsl(file.text)
        case "XMLBIF":
            from pdecm.importers.xmlbif import read_xmlbif

            return read_xmlbif(file.text)
