"""The moments at which a check can look."""


class Check:
    def __init__(self, sim):
        self.sim = sim

    def committed(self, life):
        """The database has changed. It is read through `life.rows`."""

    def noted(self, life, line):
        """The agent's history has this new line."""

    def logged(self, record):
        pass

    def prompted(self, messages):
        """The model is shown these."""

    def worked(self, want):
        """The model is asked for a step of a skill that a program has called."""

    def sent(self, sending):
        """The agent's wallet has taken a bill on."""

    def bought(self, sending):
        """It has taken on a purchase of provider credit."""

    def topped_up(self, sending):
        """The master wallet has taken a payment on."""

    def revived(self, life, position, heads, began):
        """`heads` has the position that each relay held when the revival `began`."""

    def revival_failed(self, heads, began):
        pass

    def stood_down(self, life):
        pass

    def ended(self):
        """The calm is over, and the daemon still runs."""
