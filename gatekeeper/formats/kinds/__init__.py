"""The kinds of `core.kinds` at work: recognising each, reading it and writing it.

Reading a kind respells its cells as those of a plain column, which the reader of the base type
then takes. Each cell is respelled on its own, from the request alone.
"""
