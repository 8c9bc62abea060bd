"""Drafting a request from a table: what `init` writes."""

from gatekeeper.drafting.compose import NOT_STATED, Choices, Draft, compose
from gatekeeper.drafting.linked import Linking, compose_linked
from gatekeeper.drafting.text import render

__all__ = ["NOT_STATED", "Choices", "Draft", "Linking", "compose", "compose_linked", "render"]
