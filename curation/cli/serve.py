"""The command that serves recipes to Prefect."""

from typing import Annotated

from cyclopts import Parameter, validators

Port = Annotated[int | None, Parameter(validator=validators.Number(gte=1, lte=65535))]


def serve(*, catalog: str | None = None, port: Port = None) -> None:
    """Schedule the catalog's recipes, and run them from the Prefect UI.

    It starts its own server on loopback, with a password, unless PREFECT_API_URL names one.

    Args:
        catalog: The catalog file. Default: data_catalog.yaml in this folder.
        port: The port of its own server. Default: 4200.
    """
    from curation.flows.serve import serve

    serve(catalog, port)
