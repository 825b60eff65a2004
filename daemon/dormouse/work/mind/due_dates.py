"""How the timetable hears of a new time, without the code that sets one having to know of it."""


class DueDateSet:
    """A reminder or a one-time goal may now be due sooner than anything that was."""
