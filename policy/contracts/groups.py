"""The groups of tools that every policy can name."""

BY_SAFETY = {
    "read": ("reads",),
    "internal": ("writes", "internal_writes"),
    "external": ("writes", "external_writes"),
}
UNDOS = "undos"
BUILT_IN_GROUPS = frozenset({UNDOS}.union(*BY_SAFETY.values()))
