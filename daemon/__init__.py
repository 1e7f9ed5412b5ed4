"""The per-node daemon and the launcher. Imports neither numpy nor the compiled core."""
