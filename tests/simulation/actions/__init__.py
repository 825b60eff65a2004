"""What can happen. An action is `async def act(sim)`, and its weight says how often it is drawn."""

from tests.simulation.actions import clocks, machine, money, people, relays, services

ACTIONS = people.ACTIONS | relays.ACTIONS | services.ACTIONS | money.ACTIONS | machine.ACTIONS | clocks.ACTIONS
