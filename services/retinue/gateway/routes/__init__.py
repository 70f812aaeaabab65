"""One module of routes for each service. A new one joins ROUTERS."""

from retinue.gateway.routes import memory

ROUTERS = (memory.router,)
