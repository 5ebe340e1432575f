"""What an agent may ask for: the budget rule on the ledger's totals, and the room in the teacher's queue."""

import math

from driftcache.runtime.ledger import Ledger, Supply
from driftcache.selection.budget import TEACHER, Allowance, Bucket, buckets, caps, credit, paced_account
from driftcache.task.file import Task

ASSUMED_CAPACITY = 50
"""Calls a second, until the teacher role has timed one."""
LEAST_QUEUE = 2


def allowance(task: Task, ledger: Ledger, now: float, attended: bool) -> Allowance:
    """`attended` is whether a teacher role may yet answer a request that is made now."""
    deadline, totals = task.teacher.deadline, ledger.totals
    recent = ledger.since(now - deadline)
    supplies = [entry.supply for entry in recent.values() if entry.supply]
    demands = {key: entry.demand for key, entry in recent.items() if entry.demand}
    waiting = sum(
        max(demand.asked - max((supply.taken.get(key, 0) for supply in supplies), default=0), 0)
        for key, demand in demands.items()
        if demand.asked_at > now - deadline
    )
    events_a_second = max(sum(d.events_a_second for key, d in demands.items() if recent[key].role), 1e-6)

    supply = next((supply for supply in supplies if supply.price is not None), Supply())
    capacity = (ASSUMED_CAPACITY if supply.capacity is None else supply.capacity) * attended
    # A request that finds the queue this deep still has half its deadline left when its turn comes.
    depth = max(capacity * deadline / 2, LEAST_QUEUE) * attended
    queue = Bucket(TEACHER, depth - waiting, depth - waiting, capacity / events_a_second, depth / 2)

    limits = buckets(caps(task.budget, totals, now), waiting, supply.price, events_a_second)
    name = paced_account(task)
    if task.shadow:
        # Every event is asked about, so the caps are not paced, and the agent books the rehearsed calls itself.
        unpaced = [Bucket(limit.name, limit.left, limit.left, refill=1, cushion=1) for limit in limits]
        return Allowance(credit(name, totals), math.inf, [*unpaced, queue])
    events_left = (task.budget.events or math.inf) - totals.events[name]
    return Allowance(credit(name, totals) - waiting, events_left, [*limits, queue])
