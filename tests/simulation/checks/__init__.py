"""What must hold. A check overrides the hooks of `base.Check` that it needs."""

from tests.simulation.checks.answers import Answers
from tests.simulation.checks.costs import Costs
from tests.simulation.checks.credit import Credit
from tests.simulation.checks.handlers import Handlers
from tests.simulation.checks.health import Health
from tests.simulation.checks.ledger import Ledger
from tests.simulation.checks.limits import Limits
from tests.simulation.checks.payments import Payments
from tests.simulation.checks.purchases import Purchases
from tests.simulation.checks.reminders import Reminders
from tests.simulation.checks.revival import Revival
from tests.simulation.checks.sales import Sales
from tests.simulation.checks.stalls import Stalls
from tests.simulation.checks.watches import Watches

CHECKS = [
    *(Answers, Handlers, Watches, Reminders),
    *(Ledger, Costs, Payments, Purchases, Credit, Sales, Limits),
    *(Stalls, Revival, Health),
]
