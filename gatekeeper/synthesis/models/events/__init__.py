"""The model of a patient's events: visit after visit, each given all that came before."""

from gatekeeper.synthesis.models.events.model import EventModel, fit_events

__all__ = ["EventModel", "fit_events"]
