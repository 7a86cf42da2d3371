"""TEMPORARY: now rgsn.models.families."""

from rgsn.models.families import Slot as Slot
from rgsn.models.families import family_of as family_of
