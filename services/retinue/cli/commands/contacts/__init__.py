"""`retinue contacts`."""

from retinue.cli.commands.contacts import access, outbox
from retinue.cli.commands.contacts.people import app

for group in (
    access.requests,
    access.invites,
    access.lockouts,
    access.held,
    outbox.webhooks,
    outbox.deliveries,
):
    app.add_typer(group)
app.command()(access.verifications)

__all__ = ["app"]
