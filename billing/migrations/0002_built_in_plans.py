from typing import Any

from django.db import migrations


def create_plans(apps: Any, schema_editor: Any) -> None:
    plans = apps.get_model("billing", "Plan").objects.using(schema_editor.connection.alias)
    plans.create(slug="free", name="Free", kind="free")
    plans.create(slug="unmetered", name="Unmetered", kind="unmetered")


class Migration(migrations.Migration):
    dependencies = [("billing", "0001_initial")]
    operations = [migrations.RunPython(create_plans, migrations.RunPython.noop)]
