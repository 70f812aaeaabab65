"""`retinue knowledge`."""

import re
from pathlib import Path
from textwrap import indent
from typing import Annotated

import typer

from retinue.cli.api import knowledge_pb2 as pb
from retinue.cli.connecting import call, connect, fetch_all
from retinue.cli.terminal import (
    AsJson,
    Yes,
    confirm,
    escape_controls,
    print_json,
    print_list,
    print_stderr,
    text_argument,
    write,
)
from retinue.core.errors import InvalidArgument, NotFound
from retinue.core.text import well_formed

app = typer.Typer(
    name="knowledge", help="Keep collections of documents for agents to answer from.", no_args_is_help=True
)
# A long load should outlast a restart of the memory service.
PATIENCE_SECONDS = 120
SKIPPED_SHOWN = 5
InstallationWide = Annotated[
    bool,
    typer.Option(
        "--installation-wide", help="The collection of every tenant. Changing it needs an operator's token."
    ),
]


def _check_name(name: str | None) -> str | None:
    if name is not None and not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9._-]{0,63}", name):
        raise typer.BadParameter("a collection's name has up to 64 ASCII letters, digits, `.`, `_` and `-`")
    return name


CollectionName = Annotated[
    str, typer.Argument(metavar="COLLECTION", help="The collection's name.", callback=_check_name)
]


@app.command()
def add(
    collection: CollectionName,
    paths: Annotated[
        list[Path],
        typer.Argument(
            metavar="PATH...",
            help="Markdown, text, HTML, PDF, DOCX and CSV files, or folders.",
            readable=False,
        ),
    ],
    sync: Annotated[
        bool,
        typer.Option("--sync", help="Also remove the documents whose files have gone from these folders."),
    ] = False,
    installation_wide: InstallationWide = False,
    as_json: AsJson = False,
) -> None:
    """Add or update documents, and return once they are searchable.

    A file that cannot be read is named with the cause. The others go on, and the exit code is 1."""
    from retinue.cli.knowledge.adding import Collection, absolute

    for path in paths:
        if not path.exists():
            raise InvalidArgument(f"there is no file or folder {well_formed(str(path))}; nothing was changed")
    with connect(PATIENCE_SECONDS) as client:
        target = Collection(client, collection, installation_wide)
        target.add(list(map(absolute, paths)), sync)
    report = target.report
    if skipped := report.skipped:
        more = f" and {len(skipped) - SKIPPED_SHOWN} more" if len(skipped) > SKIPPED_SHOWN else ""
        print_stderr(f"Skipped for their formats: {', '.join(skipped[:SKIPPED_SHOWN])}{more}")
    counts = ", ".join(f"{len(names)} {outcome}" for outcome, names in vars(report).items() if names)
    if as_json:
        print_json(vars(report))
    elif counts:
        write(f"{collection}: {counts}\n")
    if report.failed:
        raise typer.Exit(1)
    if not (sync or report.added or report.replaced or report.unchanged):
        raise InvalidArgument("these folders hold no Markdown, text, HTML, PDF, DOCX or CSV file")


@app.command("list")
def list_knowledge(
    collection: Annotated[
        str | None, typer.Argument(help="List this collection's documents.", callback=_check_name)
    ] = None,
    installation_wide: InstallationWide = False,
    as_json: AsJson = False,
) -> None:
    """List the collections, or the documents of one."""
    if collection:
        request = pb.ListDocumentsRequest(collection=collection, installation_wide=installation_wide)
        documents = sorted(fetch_all("knowledge", request, "documents"), key=lambda each: each.name)
        print_list(
            documents, as_json, name="name", state="state", passages="passages", bytes="size", error="error"
        )
        return
    found = fetch_all("knowledge", pb.ListCollectionsRequest(), "collections")
    print_list(
        [each for each in found if each.installation_wide or not installation_wide],
        as_json,
        name="name",
        owner=lambda each: "installation" if each.installation_wide else "tenant",
        documents="documents",
        passages="passages",
        pending="pending_documents",
        failed="failed_documents",
    )


@app.command()
def remove(
    collection: CollectionName,
    documents: Annotated[
        list[str] | None,
        typer.Argument(metavar="[DOCUMENT]...", help="Documents or folders, by listed name or by path."),
    ] = None,
    installation_wide: InstallationWide = False,
    yes: Yes = False,
) -> None:
    """Remove documents or, if none is named, the whole collection."""
    from retinue.cli.knowledge.adding import Collection

    if not documents:
        confirm(f"Remove the collection {collection} with all of its documents?", yes)
        call(
            "knowledge",
            pb.RemoveCollectionRequest(collection=collection, installation_wide=installation_wide),
        )
        print_stderr("Removed.")
        return
    with connect() as client:
        target, chosen = Collection(client, collection, installation_wide), set[str]()
        for given in documents:
            names = target.find(given)
            if not names:
                raise NotFound(f"{collection} has no document {well_formed(given)}; nothing was removed")
            chosen.update(names)
        target.remove(sorted(chosen))
    print_stderr(f"Removed {len(chosen)} of {len(target.newest)} documents.")


@app.command()
def search(
    collection: CollectionName,
    query: Annotated[str, text_argument("A question or some words.", "QUERY")],
    limit: Annotated[int, typer.Option(min=1, max=100, help="The maximum number of passages.")] = 10,
    installation_wide: InstallationWide = False,
    as_json: AsJson = False,
) -> None:
    """Find the passages that best answer a question, best first."""
    request = pb.SearchKnowledgeRequest(
        collections=[collection], query=query, limit=limit, installation_wide=installation_wide
    )
    found = call("knowledge", request)
    for problem in found.degraded:
        print_stderr(f"warning: {problem}")
    if as_json:
        print_json([_as_dict(hit) for hit in found.hits])
        return
    for hit in found.hits:
        place = ", ".join(filter(None, (hit.document, hit.page and f"page {hit.page}", hit.heading)))
        write(escape_controls(f"{hit.score:.2f}  {place}\n{indent(hit.text, '      ')}\n\n"))


def _as_dict(hit: "pb.PassageHit") -> dict[str, object]:
    fields = {name: getattr(hit, name) for name in hit.DESCRIPTOR.fields_by_name}
    return fields | {"heading": hit.heading or None, "page": hit.page or None, "signals": dict(hit.signals)}
