"""Where an effect came from: trajectories and context graphs, derived from a session's log."""

from remit.insight.provenance.graph import Edge, Graph, Node
from remit.insight.provenance.trajectory import Step, Trajectory, trajectories
from remit.insight.provenance.walk import why

__all__ = ["Edge", "Graph", "Node", "Step", "Trajectory", "trajectories", "why"]
