"""Drafting a request from a table: what `init` writes."""

from gatekeeper.data.draft.compose import NOT_STATED, Choices, Draft, compose
from gatekeeper.data.draft.linked import Linking, compose_linked
from gatekeeper.data.draft.text import render

__all__ = ["NOT_STATED", "Choices", "Draft", "Linking", "compose", "compose_linked", "render"]
