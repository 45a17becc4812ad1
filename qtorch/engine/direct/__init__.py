"""Simulation without a plan, for circuits that are too small or too short-lived to repay one."""
