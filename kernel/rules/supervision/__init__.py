"""What humans decide: approving a call, stepping into a task, erasing and importing."""
