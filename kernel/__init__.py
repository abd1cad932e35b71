"""The pure core: `decide`, `evolve`, the ports and the app's tool registry."""
