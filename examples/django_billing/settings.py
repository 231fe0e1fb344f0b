"""The database's address comes from PGHOST, PGPORT, PGUSER, PGPASSWORD and PGDATABASE. See billing/jobs.py."""

import os

INSTALLED_APPS = ["billing"]
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"
TIME_ZONE = "UTC"
DATABASES = {
    "default": {
        "ENGINE": "django.db.backends.postgresql",
        "NAME": os.environ.get("PGDATABASE", "shop"),
        "CONN_MAX_AGE": 600,
    }
}
