"""A shop's backend: the agent's tools over MCP, and the receiver of Retinue's events.

Run it as `python shop.py CONFIG`. It listens on loopback; anywhere else, have it require a header that only
Retinue sends, since it believes what a call says about the customer.
"""

import sys
import tomllib
from pathlib import Path
from urllib.parse import urlsplit

import uvicorn
from mcp.server.mcpserver import Context, MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from standardwebhooks import Webhook, WebhookVerificationError
from starlette.requests import Request
from starlette.responses import Response

SETTINGS = tomllib.loads(Path(sys.argv[1]).read_text())["contacts"]
ORDERS = {"customer-1": {1042: "a teapot"}, "customer-2": {2077: "a kettle"}}
refunded: set[int] = set()
shop = MCPServer("shop", log_level="WARNING")


def customer_of(call: Context) -> str:
    """Retinue sets this, and the model cannot."""
    return call.request_context.meta["tenant"]


@shop.tool()
def orders(call: Context) -> str:
    """List the customer's orders."""
    return "\n".join(f"{number}: {what}" for number, what in ORDERS.get(customer_of(call), {}).items())


@shop.tool()
def refund(order: int, call: Context) -> str:
    """Refund one of the customer's orders."""
    if order not in ORDERS.get(customer_of(call), {}):
        raise ToolError(f"This customer has no order {order}.")
    if order not in refunded:
        refunded.add(order)
        print(f"refunded {order} to {customer_of(call)}", flush=True)
    return "Refunded."


@shop.custom_route("/events", ["POST"])
async def hear(request: Request) -> Response:
    try:
        event = Webhook(SETTINGS["event_secret"]).verify(await request.body(), dict(request.headers))
    except WebhookVerificationError:
        return Response(status_code=401)
    data = event["data"]
    print(event["type"], data["tenant"], data.get("id") or data["status"], flush=True)
    return Response()


if __name__ == "__main__":
    uvicorn.run(shop.streamable_http_app(), port=urlsplit(SETTINGS["event_url"]).port, log_level="warning")
