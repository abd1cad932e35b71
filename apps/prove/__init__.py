"""Proofs about every call that an app could let through, by an SMT solver.

Each formula admits at least the calls that the kernel would, so "there is none" is a proof. Each
call that the solver finds is put to the kernel before it is believed. Only `solver.py` needs z3.
"""
