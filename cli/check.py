"""`pdecm check`."""

from pdecm.cli import flags
from pdecm.cli.failures import print_json
from pdecm.cli.session import opened


def command(
    file: flags.File,
    define: flags.Define = None,
    statements: flags.With = None,
    as_json: flags.Json = False,
    memory_limit: flags.MemoryLimit = None,
) -> None:
    """Report a model's errors and warnings, and solve nothing."""
    with opened(file, define, statements, as_json, memory_limit=memory_limit) as session:
        model = session.model
        session.phase("Checking the tasks and scenarios")
        model.verify()
        session.bar.close()
        if as_json:
            print_json({"format": 1, "errors": [], "warnings": list(map(model.source.record, model.warnings))})
        else:
            count = len(model.warnings)
            print(f"{file}: no errors" + (f", {count} warning{'s' * (count > 1)}" if count else ""))
