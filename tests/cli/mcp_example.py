"""A real MCP server, for `budget overhead --mcp`."""

from mcp.server import MCPServer

server = MCPServer("example")


@server.tool()
def forecast(city: str, days: int = 1) -> str:
    """The weather in a city over the coming days."""
    return "sunny"


@server.tool()
def clock() -> str:
    """The time."""
    return "noon"


if __name__ == "__main__":
    server.run()
