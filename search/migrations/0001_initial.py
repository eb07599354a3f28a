import django.db.models.deletion
from django.conf import settings
from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("accounts", "0001_initial"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            name="Options",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("cache_minutes", models.PositiveIntegerField(default=10)),
                ("obey_robots", models.BooleanField(default=False)),
                ("body_top_k", models.PositiveIntegerField(default=25)),
            ],
        ),
        migrations.CreateModel(
            name="UpstreamEntry",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("name", models.CharField(max_length=60, unique=True)),
                ("kind", models.CharField(max_length=20)),
                ("from_environment", models.BooleanField(default=False)),
                ("url", models.CharField(blank=True, max_length=500)),
                ("sealed_secret", models.TextField(blank=True)),
                ("variant", models.CharField(blank=True, max_length=200)),
                ("position", models.PositiveIntegerField()),
                ("is_enabled", models.BooleanField(default=True)),
                ("serves_krill", models.BooleanField(default=True)),
                ("monthly_budget", models.PositiveIntegerField(blank=True, null=True)),
                ("month", models.DateField(null=True)),
                ("calls", models.PositiveBigIntegerField(default=0)),
                ("latency_ms", models.PositiveIntegerField(null=True)),
                ("problem", models.TextField(blank=True)),
                ("resting_until", models.DateTimeField(null=True)),
            ],
            options={
                "ordering": ["position", "pk"],
            },
        ),
        migrations.CreateModel(
            name="DailyTraffic",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("day", models.DateField()),
                ("outcome", models.CharField(max_length=32)),
                ("within_ms", models.PositiveIntegerField()),
                ("milliseconds", models.PositiveBigIntegerField(db_default=0)),
                ("requests", models.PositiveBigIntegerField()),
                ("charged", models.PositiveBigIntegerField()),
            ],
            options={
                "constraints": [models.UniqueConstraint(fields=("day", "outcome", "within_ms"), name="one_bucket")],
            },
        ),
        migrations.CreateModel(
            name="DailyUsage",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("day", models.DateField()),
                ("mode", models.CharField(max_length=12)),
                ("outcome", models.CharField(max_length=32)),
                ("requests", models.PositiveBigIntegerField()),
                ("charged", models.PositiveBigIntegerField()),
                (
                    "account",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="daily_usage",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
                (
                    "key",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="+",
                        to="accounts.apikey",
                    ),
                ),
            ],
            options={
                "constraints": [
                    models.UniqueConstraint(fields=("account", "day", "key", "mode", "outcome"), name="one_tally")
                ],
            },
        ),
        migrations.CreateModel(
            name="RequestLog",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("request_id", models.CharField(max_length=36, unique=True)),
                ("created_at", models.DateTimeField()),
                ("interface", models.CharField(max_length=12)),
                ("mode", models.CharField(max_length=12)),
                ("outcome", models.CharField(max_length=32)),
                ("query", models.TextField()),
                ("message", models.TextField()),
                ("provider", models.CharField(max_length=60)),
                ("charged", models.PositiveBigIntegerField()),
                ("milliseconds", models.PositiveIntegerField()),
                ("results", models.PositiveSmallIntegerField()),
                ("tokens", models.PositiveIntegerField()),
                ("trace", models.TextField()),
                (
                    "account",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="requests",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
                (
                    "key",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="requests",
                        to="accounts.apikey",
                    ),
                ),
            ],
            options={
                "indexes": [
                    models.Index(fields=["account", "created_at", "id"], name="requests_by_account"),
                    models.Index(fields=["key", "created_at", "id"], name="requests_by_key"),
                    models.Index(
                        condition=models.Q(("outcome", "ok"), _negated=True),
                        fields=["account", "created_at", "id"],
                        name="requests_not_ok",
                    ),
                    models.Index(
                        condition=models.Q(("query", ""), _negated=True),
                        fields=["created_at"],
                        name="requests_to_forget",
                    ),
                ],
            },
        ),
    ]
