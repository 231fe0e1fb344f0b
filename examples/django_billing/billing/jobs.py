"""Nightly billing that charges each customer once, even if a deploy interrupts it. From the folder above:

pip install django "psycopg[binary]"
createdb shop
export DJANGO_SETTINGS_MODULE=settings CRONKIT_URL=postgresql://localhost/shop
python -m django migrate --run-syncdb
cronkit run billing.jobs    # on as many replicas as you like
cronkit trigger billing --wait
"""

from django.db import transaction
from django.db.models import F

from billing.models import Charge, Customer
from cronkit import cron


@cron("billing", "0 2 * * *", backoff=["1m", "10m", "1h"])
def billing(ctx):
    # Every attempt of a night has the same run_id, so this one takes up where the last left off.
    customers = Customer.objects.exclude(charge__run_id=ctx.run_id).order_by("id")
    for done, customer in enumerate(customers, 1):
        ctx.signal.raise_if_aborted()
        charge(customer, ctx.run_id, ctx.scheduled_at.date())
        ctx.progress(done, len(customers))


@transaction.atomic
def charge(customer, run_id, night):
    # A payment provider would be given f"{run_id}/{customer.id}" as its idempotency key.
    Charge.objects.create(customer=customer, run_id=run_id, night=night, cents=customer.nightly_cents)
    Customer.objects.filter(id=customer.id).update(owed_cents=F("owed_cents") + customer.nightly_cents)
