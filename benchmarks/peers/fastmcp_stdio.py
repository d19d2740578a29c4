# /// script
# dependencies = ["fastmcp"]
# ///
"""FastMCP over stdio, listing the tools of a JSON file, with no code behind them."""

import json
import sys
from pathlib import Path

from fastmcp import FastMCP
from fastmcp.tools import Tool

server = FastMCP("peer")
for tool in json.loads(Path(sys.argv[1]).read_text()):
    server.add_tool(
        Tool(name=tool["name"], description=tool["description"], parameters=tool["inputSchema"])
    )
server.run(show_banner=False)
