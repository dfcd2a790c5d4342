"""Estimators: functions from a batch of weighted samples to a batch of parameter vectors."""
