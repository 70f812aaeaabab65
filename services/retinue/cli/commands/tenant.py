"""`retinue tenant`."""

from typing import Annotated

import typer

from retinue.cli.connecting import connect
from retinue.cli.terminal import text_argument

app = typer.Typer(name="tenant", help="Settings for all of a tenant's sessions.", no_args_is_help=True)


@app.command()
def time_zone(
    zone: Annotated[str | None, typer.Argument(help="Such as Europe/Paris.", callback=text_argument)] = None,
) -> None:
    """Show or set the time zone in which agents are told the date."""
    from retinue.api.sessions.v1 import tenants_pb2 as pb

    with connect() as client:
        if zone is not None:
            client.tenants.UpdateTenantSettings(
                pb.UpdateTenantSettingsRequest(settings=pb.TenantSettings(time_zone=zone))
            )
        print(client.tenants.GetTenantSettings(pb.GetTenantSettingsRequest()).settings.time_zone or "UTC")
