"""`policy list` and `policy show`."""

import argparse

from gatekeeper.cli.reply import Commands, Reply, add_command


def register(commands: Commands) -> None:
    group = add_command(commands, "policy", "list or show policies", _list)
    actions = group.add_subparsers(metavar="ACTION")
    add_command(actions, "list", "the shipped policies", _list)
    show = add_command(actions, "show", "check a policy and print it, ready to copy", _show)
    show.add_argument("policy", metavar="NAME|FILE")


def _list(arguments: argparse.Namespace) -> Reply:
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


def _show(arguments: argparse.Namespace) -> Reply:
    from gatekeeper.pipeline.policies import load_policy, policy_file

    document = load_policy(arguments.policy).model_dump(mode="json")
    text = policy_file(arguments.policy).read_text(encoding="utf-8-sig", errors="replace")
    return Reply(document, text.rstrip())
