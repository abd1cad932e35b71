"""The direct route: what clients and workers say to a decider over a WebSocket, and how."""
