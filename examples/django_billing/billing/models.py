from django.db import models


class Customer(models.Model):
    nightly_cents = models.PositiveIntegerField()
    owed_cents = models.BigIntegerField(default=0)


class Charge(models.Model):
    customer = models.ForeignKey(Customer, on_delete=models.PROTECT)
    run_id = models.UUIDField()
    night = models.DateField()
    cents = models.PositiveIntegerField()

    class Meta:
        constraints = (models.UniqueConstraint(fields=["run_id", "customer"], name="one_charge_a_run"),)
