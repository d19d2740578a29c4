"""The surfaces that programs call: MCP over HTTP and stdio, and REST."""
