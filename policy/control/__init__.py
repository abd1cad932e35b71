"""The rules in force, folded from the control topic: the app, keys, rollouts and halts."""
