"""Long-form articles (NIP-23): which one a title means, its dates and its tags."""

import re
import unicodedata
from hashlib import sha256
from itertools import count

from dormouse.nostr import kinds
from dormouse.nostr.references import with_text_tags
from dormouse.store.connection import Tx
from dormouse.work.mind.publishing import deeds
from dormouse.work.mind.publishing.deeds import Verb
from dormouse.work.mind.publishing.writings import Article

SLUG_CHARS = 40


def address_of(pubkey: str, identifier: str) -> str:
    return f"{kinds.ARTICLE}:{pubkey}:{identifier}"


def identifier_for(tx: Tx, title: str) -> str:
    """That of the article with this title. Else one made from it, so that a lost record finds the article again."""
    wanted = deeds.gist_of(title).casefold()
    titles = {deed.target.split(":", 2)[2]: deed.text.casefold() for deed in deeds.latest(tx, Verb.ARTICLE)}
    if same := [identifier for identifier, text in titles.items() if text == wanted]:
        return same[0]
    unaccented = unicodedata.normalize("NFKD", wanted).encode("ascii", "ignore").decode()
    slug = "-".join(re.findall("[a-z0-9]+", unaccented))[:SLUG_CHARS]
    # The digest tells "C++" from "C#". The number steps past an article that once had this title.
    digests = (sha256(f"{wanted} {number}".encode()).hexdigest()[:8] for number in count())
    return next(name for digest in digests if (name := f"{slug}-{digest}".lstrip("-")) not in titles)


def dates_for(tx: Tx, address: str, now: int) -> tuple[int, int]:
    """When it was first published, and the new version's date. Relays keep only the latest, and none from a tie."""
    last, deletion = deeds.get(tx, Verb.ARTICLE, address), deeds.get(tx, Verb.DELETE, address)
    date = max([now, *(deed.at + 1 for deed in (last, deletion) if deed)])
    return last.published_at if last and not (deletion and deletion.at >= last.at) else date, date


def tags_of(article: Article, published_at: int) -> list[list[str]]:
    """Hashtags come from the title and the summary alone, since in Markdown `#` is also an anchor or a colour."""
    named = [tag for tag in with_text_tags([], article.markdown) if tag[0] != "t"]
    topics = [tag for tag in with_text_tags([], f"{article.title} {article.summary}") if tag[0] == "t"]
    summary = [["summary", article.summary]] if article.summary else []
    head = [["d", article.identifier], ["title", article.title], *summary, ["published_at", str(published_at)]]
    return head + named + topics
