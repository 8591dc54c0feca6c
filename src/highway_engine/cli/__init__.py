"""The `hwe` command."""

from importlib import import_module
from typing import Any

import click

from highway_engine.core.errors import EngineError

# name: (module:attribute, one line of help). A module is imported only when its command runs.
COMMANDS = {
    "demo": ("demo:demo", "Run everything, with a chat app that books flights."),
    "init": ("init:init", "Start a project with a small agent and its tests."),
    "serve": ("serve:serve", "Run the API, with a worker inside."),
    "worker": ("serve:worker", "Run one more worker."),
    "rbac": ("rbac:rbac", "Manage tenants' tokens."),
    "chat": ("chat:chat", "Talk to an agent."),
    "validate": ("definitions:validate", "Check definitions: JSON, YAML or highway_dsl Python."),
    "submit": ("definitions:submit", "Start a run of a definition or a named workflow."),
    "schema": ("definitions:schema", "Print the JSON Schema of definitions, for editors."),
    "runs": ("runs:runs", "Find, watch and steer runs."),
    "queues": ("queues:queues", "Show what waits for a worker or a limit."),
    "usage": ("usage:usage", "Show model calls, tokens and cost."),
    "approvals": ("approvals:approvals", "List and decide approvals."),
    "staff": ("staff:staff", "Take a conversation over from its agent."),
    "users": ("users:users", "Give tokens to your users, and erase them."),
    "schedules": ("schedules:schedules", "Start workflows on a schedule."),
    "files": ("files:files", "Upload and download files."),
    "memories": ("files:memories", "List and delete what tools remember of a user."),
    "secrets": ("secrets:secrets", "Store the secrets that tools use."),
    "webhooks": ("webhooks:webhooks", "Send and receive signed webhooks."),
    "drill": ("drill:drill", "Break a scratch engine on purpose, and count the damage."),
    "eval": ("eval:eval_command", "Score an agent on scripted conversations."),
    "doctor": ("doctor:doctor", "Check the database, the ports and the model."),
    "backup": ("backup:backup", "Write the whole database to a file."),
    "restore": ("backup:restore", "Load a backup into an empty database."),
    "hold": ("backup:hold", "Hold all work, after a restore of the server's files."),
    "release": ("backup:release", "Let all work that is held go on."),
}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        module, attribute = COMMANDS[cmd_name][0].split(":")
        command: click.Command = getattr(import_module(f"{__name__}.{module}"), attribute)
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl([(name, summary) for name, (_, summary) in COMMANDS.items()])

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except EngineError as error:
            from highway_engine.cli.output import explain

            raise click.ClickException(explain(error)) from None
        except BrokenPipeError:
            raise  # as after `| head`; click ends quietly
        except (OSError, UnicodeError) as error:
            raise click.ClickException(str(error)) from None
        except KeyboardInterrupt:
            click.echo("\nInterrupted.", err=True)
            ctx.exit(130)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="highway-engine")
def main() -> None:
    """Highway Engine: durable AI agents and workflows on PostgreSQL."""
