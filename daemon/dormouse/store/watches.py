"""What every agent has to ask about watches. The rest is in `work/watches/`, which only those that have one import."""

from dormouse.config.senders import WATCH_PREFIX
from dormouse.store.connection import Tx


def has_any(tx: Tx) -> bool:
    """A hook counts too."""
    return bool(tx.value("SELECT 1 FROM watches WHERE agent = :agent LIMIT 1"))


def daily_msat(tx: Tx, sender: str) -> int:
    """The budget of the watch that goes by that name. One that was removed has none."""
    sql = "SELECT daily_msat FROM watches WHERE agent = :agent AND id = :id"
    return int(tx.value(sql, id=_id_of(sender)) or 0)


def could_crowd_out(tx: Tx, sender: str) -> bool:
    """Whether it watches hashtags, which anyone can flood, beside a hook or a watch whose source the owner chose."""
    sql = "SELECT max(id = :id AND kind = 'hashtag') AND max(kind != 'hashtag') FROM watches WHERE agent = :agent"
    return bool(tx.value(sql, id=_id_of(sender)))


def _id_of(sender: str) -> int:
    return int(sender.removeprefix(WATCH_PREFIX))
