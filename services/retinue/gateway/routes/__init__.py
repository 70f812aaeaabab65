"""One module for each group of routes. A new one joins ROUTERS."""

from retinue.gateway.routes import access, chat, contacts, ingress, memory, sessions

# Access comes before contacts, whose last route takes any word for a contact's id.
ROUTERS = tuple(each.router for each in (sessions, chat, ingress, access, contacts, memory))
