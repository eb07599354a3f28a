import uuid

import django.db.models.deletion
from django.conf import settings
from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            name="Customer",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("stripe_id", models.CharField(max_length=255, unique=True)),
                ("reads_started", models.PositiveBigIntegerField(default=0)),
                ("read_applied", models.PositiveBigIntegerField(default=0)),
                ("read_at", models.DateTimeField(null=True)),
            ],
        ),
        migrations.CreateModel(
            name="Departure",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("email_digest", models.CharField(max_length=64, unique=True)),
                ("used", models.PositiveBigIntegerField()),
                ("forget_at", models.DateTimeField()),
            ],
        ),
        migrations.CreateModel(
            name="Period",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("starts_at", models.DateTimeField()),
                ("ends_at", models.DateTimeField()),
                ("used", models.PositiveBigIntegerField(default=0)),
                ("carried", models.PositiveBigIntegerField(default=0)),
                ("granted", models.PositiveBigIntegerField(default=0)),
                ("metered", models.PositiveBigIntegerField(default=0)),
                ("carried_metered", models.PositiveBigIntegerField(default=0)),
                ("reported", models.PositiveBigIntegerField(default=0)),
                ("invoiced_at", models.DateTimeField()),
            ],
        ),
        migrations.CreateModel(
            name="Plan",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("monthly_credits", models.PositiveBigIntegerField(blank=True, null=True)),
                ("rate_per_second", models.PositiveIntegerField(blank=True, null=True)),
                ("rate_per_minute", models.PositiveIntegerField(blank=True, null=True)),
                ("max_concurrent", models.PositiveIntegerField(blank=True, null=True)),
                ("daily_fair_use", models.PositiveIntegerField(blank=True, null=True)),
                ("slug", models.SlugField(unique=True)),
                ("name", models.CharField(max_length=60)),
                (
                    "kind",
                    models.CharField(
                        choices=[
                            ("free", "Free"),
                            ("subscription", "Monthly subscription"),
                            ("metered", "Pay as you go"),
                            ("unmetered", "Unmetered"),
                        ],
                        max_length=12,
                    ),
                ),
                ("includes_krill", models.BooleanField(default=True)),
                ("price", models.PositiveIntegerField(default=0)),
                ("spending_cap", models.PositiveBigIntegerField(blank=True, null=True)),
                ("is_offered", models.BooleanField(default=False)),
            ],
            options={
                "abstract": False,
            },
        ),
        migrations.CreateModel(
            name="StripeEvent",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("stripe_id", models.CharField(max_length=255, unique=True)),
                ("kind", models.CharField(max_length=255)),
                ("received_at", models.DateTimeField(auto_now_add=True)),
            ],
        ),
        migrations.CreateModel(
            name="LedgerEntry",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("request_id", models.CharField(max_length=36, unique=True)),
                ("key_id", models.BigIntegerField()),
                ("amount", models.PositiveBigIntegerField()),
                ("metered", models.PositiveBigIntegerField(db_default=0)),
                ("created_at", models.DateTimeField()),
                (
                    "period",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT, related_name="entries", to="billing.period"
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Subscription",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("stripe_id", models.CharField(max_length=255, unique=True)),
                ("item_id", models.CharField(max_length=255)),
                ("price", models.PositiveIntegerField()),
                ("status", models.CharField(max_length=32)),
                ("starts_at", models.DateTimeField()),
                ("renews_at", models.DateTimeField()),
                ("cancels_at", models.DateTimeField(null=True)),
                ("is_current", models.BooleanField()),
                (
                    "customer",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="subscriptions", to="billing.customer"
                    ),
                ),
                ("plan", models.ForeignKey(on_delete=django.db.models.deletion.PROTECT, to="billing.plan")),
            ],
        ),
        migrations.CreateModel(
            name="UsageReport",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("identifier", models.UUIDField(default=uuid.uuid4, unique=True)),
                ("amount", models.PositiveBigIntegerField()),
                (
                    "status",
                    models.CharField(
                        choices=[("waiting", "Waiting"), ("sent", "Sent"), ("refused", "Refused")],
                        db_index=True,
                        default="waiting",
                        max_length=8,
                    ),
                ),
                ("first_tried_at", models.DateTimeField(null=True)),
                ("sent_at", models.DateTimeField(null=True)),
                ("problem", models.TextField(blank=True)),
                (
                    "last_entry",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT, related_name="+", to="billing.ledgerentry"
                    ),
                ),
                (
                    "period",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT, related_name="reports", to="billing.period"
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Wallet",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("monthly_credits", models.PositiveBigIntegerField(blank=True, null=True)),
                ("rate_per_second", models.PositiveIntegerField(blank=True, null=True)),
                ("rate_per_minute", models.PositiveIntegerField(blank=True, null=True)),
                ("max_concurrent", models.PositiveIntegerField(blank=True, null=True)),
                ("daily_fair_use", models.PositiveIntegerField(blank=True, null=True)),
                ("opened_at", models.DateTimeField()),
                ("anchor", models.DateTimeField()),
                ("plan_ends_at", models.DateTimeField(null=True)),
                ("unit_price", models.PositiveIntegerField(null=True)),
                ("spending_cap", models.PositiveBigIntegerField(blank=True, null=True)),
                ("unbilled_day", models.DateField(null=True)),
                ("unbilled_krill", models.PositiveIntegerField(default=0)),
                ("unbilled_other", models.PositiveIntegerField(default=0)),
                (
                    "account",
                    models.OneToOneField(
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="wallet",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
                (
                    "period",
                    models.OneToOneField(
                        null=True, on_delete=django.db.models.deletion.PROTECT, related_name="+", to="billing.period"
                    ),
                ),
                (
                    "plan",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT, related_name="wallets", to="billing.plan"
                    ),
                ),
            ],
            options={
                "abstract": False,
            },
        ),
        migrations.AddField(
            model_name="period",
            name="wallet",
            field=models.ForeignKey(
                db_index=False, on_delete=django.db.models.deletion.PROTECT, related_name="periods", to="billing.wallet"
            ),
        ),
        migrations.CreateModel(
            name="Hold",
            fields=[
                (
                    "pk",
                    models.CompositePrimaryKey(
                        "wallet_id", "number", blank=True, editable=False, primary_key=True, serialize=False
                    ),
                ),
                ("number", models.BigIntegerField()),
                ("key_id", models.BigIntegerField()),
                ("lane", models.CharField(max_length=8)),
                ("amount", models.PositiveBigIntegerField()),
                ("admitted_at", models.DateTimeField()),
                ("expires_at", models.DateTimeField(null=True)),
                (
                    "period",
                    models.ForeignKey(db_index=False, on_delete=django.db.models.deletion.CASCADE, to="billing.period"),
                ),
                (
                    "wallet",
                    models.ForeignKey(db_index=False, on_delete=django.db.models.deletion.CASCADE, to="billing.wallet"),
                ),
            ],
        ),
        migrations.AddField(
            model_name="customer",
            name="wallet",
            field=models.OneToOneField(
                on_delete=django.db.models.deletion.PROTECT, related_name="customer", to="billing.wallet"
            ),
        ),
        migrations.CreateModel(
            name="Notice",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("topic", models.CharField(max_length=80)),
                (
                    "account",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
            ],
            options={
                "constraints": [models.UniqueConstraint(fields=("account", "topic"), name="one_notice")],
            },
        ),
        migrations.CreateModel(
            name="KeyUsage",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("key_id", models.BigIntegerField()),
                ("used", models.PositiveBigIntegerField()),
                (
                    "period",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="key_usage",
                        to="billing.period",
                    ),
                ),
            ],
            options={
                "constraints": [models.UniqueConstraint(fields=("period", "key_id"), name="one_counter_a_key")],
            },
        ),
        migrations.AddConstraint(
            model_name="period",
            constraint=models.UniqueConstraint(fields=("wallet", "starts_at"), name="one_period_at_a_time"),
        ),
        migrations.AddConstraint(
            model_name="period",
            constraint=models.CheckConstraint(
                condition=models.Q(("ends_at__gt", models.F("starts_at"))), name="period_ends_after_it_starts"
            ),
        ),
        migrations.AddIndex(
            model_name="hold",
            index=models.Index(
                condition=models.Q(("expires_at__isnull", False)), fields=["wallet", "expires_at"], name="open_holds"
            ),
        ),
    ]
