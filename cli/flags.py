"""Arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

File = Annotated[Path, Argument(metavar="FILE", help="The model, or a network in a format that `import` takes.")]
Define = Annotated[list[str] | None, Option("--define", "-D", metavar="NAME=VALUE", help="Set a param. May repeat.")]
With = Annotated[
    list[str] | None,
    Option("--with", metavar="STATEMENT", help="Add a statement. A task replaces the file's own. May repeat."),
]
Json = Annotated[bool, Option("--json", help="Print one JSON object in the place of text.")]
Out = Annotated[
    Path | None,
    Option("--out", metavar="DIR", help="Write the results as CSV files there, or to a workbook FILE.xlsx."),
]
Details = Annotated[bool, Option("--details", help="Add gains, ranks and data to each action's CSV file.")]
Html = Annotated[Path | None, Option("--html", metavar="FILE", help="Write a report as one self-contained page.")]
Force = Annotated[
    bool, Option("--force", help="Replace files that pdecm did not write, or that were changed or made read-only.")
]
Exact = Annotated[bool, Option("--exact", help="Refuse, and do not estimate, what cannot be computed exactly.")]
Seed = Annotated[int, Option("--seed", metavar="N", help="The seed of all that is random.")]
TimeLimit = Annotated[
    float | None, Option("--time-limit", metavar="SECONDS", help="Stop a search then, with its best plan so far.")
]
Gap = Annotated[float | None, Option("--gap", metavar="FRACTION", help="Stop a search this near to its bound.")]
Method = Annotated[
    str | None, Option("--method", metavar="NAME,...", help="Solve by this method; `pdecm explain` lists them.")
]
MemoryLimit = Annotated[
    float | None, Option("--memory-limit", metavar="GB", help="Use no method that needs more memory than this.")
]
Policy = Annotated[
    str | None, Option("--policy", metavar="NAME,...", help="The sampling policy, or several to compare.")
]
Episodes = Annotated[int | None, Option("--episodes", metavar="N", help="How many worlds a policy is scored on.")]
Jobs = Annotated[int | None, Option("--jobs", "-j", metavar="N", help="How many cores to use; by default all.")]
Cluster = Annotated[str | None, Option("--cluster", metavar="ADDRESS", help="Work on the Dask cluster there.")]
Task = Annotated[str | None, Option("--task", metavar="NAME", help="Which sampling task, if the model has several.")]
