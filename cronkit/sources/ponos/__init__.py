"""Handing work to Sidekiq, on the schedules in a Ponos file."""

from cronkit.sources.ponos.app import load_file

__all__ = ["load_file"]
