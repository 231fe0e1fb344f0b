"""Handing work to Sidekiq, on the schedules in a Ponos file."""

from cronkit.sidekiq.app import load_file

__all__ = ["load_file"]
