"""`policy list` and `policy show`."""

import click
from click import argument

from gatekeeper.cli.reply import Group, Reply


@click.group(cls=Group, invoke_without_command=True)
@click.pass_context
def policy(context: click.Context) -> Reply | None:
    """List or show policies."""
    return None if context.invoked_subcommand else context.invoke(list_policies)


@policy.command("list")
def list_policies() -> Reply:
    """The shipped policies."""
    from gatekeeper.pipeline.policies import load_policy, shipped_policies

    policies = [load_policy(name) for name in shipped_policies()]
    listed = {"name", "audience", "description", "signoff"}
    return Reply(
        {"policies": [policy.model_dump(mode="json", include=listed) for policy in policies]},
        "\n".join(
            f"{policy.name:<21}{policy.description} "
            f"Sign-off: {', '.join(policy.signoff) or 'none'}."
            for policy in policies
        ),
    )


@policy.command()
@argument("policy", metavar="NAME|FILE")
def show(policy: str) -> Reply:
    """Check a policy and print it, ready to copy."""
    from gatekeeper.pipeline.policies import load_policy, policy_file

    document = load_policy(policy).model_dump(mode="json")
    text = policy_file(policy).read_text(encoding="utf-8-sig", errors="replace")
    return Reply(document, text.rstrip())
