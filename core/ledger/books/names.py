"""What reports call the people and tasks that the books know only by id."""

from collections.abc import Iterable

from towline.core.conversation import slack_cache
from towline.core.ledger.callbacks import LedgerCallbacks
from towline.core.store.transaction import Tx


def remember_name(tx: Tx, slack_user: str, name: str) -> None:
    """The bot calls this for the owners of tokens, more often than the cache forgets."""
    slack_cache.put(tx, f"name:{slack_user}", name)


def name_of_person(tx: Tx, slack_user: str) -> str:
    """A person whom Slack has not named keeps their id."""
    return slack_cache.recall(tx, f"name:{slack_user}") or slack_user


def names_of(tx: Tx, by: str, keys: Iterable[str]) -> dict[str, str]:
    """A name for each key of a report's groups."""
    if by == "owner":
        return {key: name_of_person(tx, key) for key in keys}
    if by != "task":
        return {key: key for key in keys}
    task_ids = [int(key) for key in keys]
    titles = tx.services[LedgerCallbacks].task_titles(tx, task_ids)
    return {str(each): f"#{each} {titles.get(each, '')}".strip() for each in task_ids}
