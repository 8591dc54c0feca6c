"""`hwe rbac`: tenants and tokens. It works on the database, so it needs no token itself."""

from datetime import UTC, datetime, timedelta

import click

from highway_engine.cli.database import with_store
from highway_engine.cli.output import print_table
from highway_engine.core.access import Permission

tenant_option = click.option("--tenant-id", required=True, help="The tenant's name.")


@click.group()
def rbac() -> None:
    """Manage tenants' tokens and limits."""


@rbac.command("generate-token")
@tenant_option
@click.option("--email", required=True, help="Who holds it. Approvals record this.")
@click.option("--expiry-days", default=90, show_default=True, type=click.IntRange(0, 36500))
@click.option(
    "--permission",
    "permissions",
    multiple=True,
    type=click.Choice([permission.value for permission in Permission]),
    help="Grant only these. May be repeated.",
)
@click.option(
    "--role", "roles", multiple=True, help="Let it decide this role's approvals. May be repeated."
)
def generate_token(
    tenant_id: str,
    email: str,
    expiry_days: int,
    permissions: tuple[str, ...],
    roles: tuple[str, ...],
) -> None:
    """Print a new token. The tenant is created if it is new."""
    expires_at = datetime.now(UTC) + timedelta(days=expiry_days)
    secret, _ = with_store(
        lambda store: store.tokens.issue(
            tenant_id, email, expires_at, permissions or Permission, roles=roles
        )
    )
    click.echo(secret)


@rbac.command("list-tokens")
@tenant_option
def list_tokens(tenant_id: str) -> None:
    """List a tenant's tokens."""
    tokens = with_store(lambda store: store.tokens.of_tenant(tenant_id))
    rows = [
        (
            t.id,
            t.prefix,
            t.email,
            ", ".join(t.roles),
            "revoked" if t.revoked_at else f"{t.expires_at:%Y-%m-%d}",
        )
        for t in tokens
    ]
    print_table(["ID", "BEGINS", "EMAIL", "ROLES", "EXPIRES"], rows)


@rbac.command("revoke-token")
@tenant_option
@click.argument("token_id", type=click.UUID)
def revoke_token(tenant_id: str, token_id: object) -> None:
    """Revoke a token at once, by the id that list-tokens shows."""
    with_store(lambda store: store.tokens.revoke(tenant_id, str(token_id)))


@rbac.command("set-limit")
@tenant_option
@click.option("--daily-tokens", type=click.IntRange(0, 2**62), help="Leave out for no limit.")
def set_limit(tenant_id: str, daily_tokens: int | None) -> None:
    """Cap the model tokens that a tenant may use in a day (UTC)."""
    with_store(lambda store: store.limits.set_for_tenant(tenant_id, daily_tokens))
