"""A small web site on loopback: an article, and one feed in each format."""

import json

from tests.support.scripted_http import Answer, scripted_server

ARTICLE = """<!DOCTYPE html><html><head><title>Dormice &amp; winter</title><style>p {color: red}</style>
<link rel="alternate" type="application/rss+xml" href="/feed.rss"></head>
<body><nav><a href="/login">Log in</a></nav><main><h1>How they sleep</h1>
<p>A dormouse sleeps   for <b>seven</b>
months. See <a href="nests">their nests</a>.<script>track()</script></p><p hidden>Unseen words</p>
<ul><li><p>Hazel</p></li><li>Café <a href="javascript:go()">menu</a></li></ul>
<table><tr><th>Month</th><th>Grams</th></tr><tr><td>May</td><td>17</td></tr></table>
<pre>if cold:
    sleep()</pre></main><footer>Cookies</footer></body></html>"""

RSS = """<?xml version="1.0"?><rss version="2.0"><channel><title>Hedge news</title>
<item><title>First frost</title><link>/frost</link><pubDate>Mon, 03 Nov 2025 08:00:00 +0100</pubDate>
<description>&lt;p&gt;It is &lt;b&gt;cold&lt;/b&gt;.&lt;/p&gt;</description></item>
<item><title>Nuts &amp; berries</title><link>/nuts</link><pubDate>Tue, 04 Nov 2025 09:30:00 GMT</pubDate></item>
</channel></rss>"""

ATOM = """<feed xmlns="http://www.w3.org/2005/Atom"><title>Hedge news</title>
<entry><title>First frost</title><link href="/frost"/><updated>2025-11-03T08:00:00+01:00</updated>
<content type="html">&lt;p&gt;It is &lt;b&gt;cold&lt;/b&gt;.&lt;/p&gt;</content></entry>
<entry><title>Nuts &amp; berries</title><link href="/nuts"/><published>2025-11-04T09:30:00Z</published></entry>
</feed>"""

JSON_FEED = json.dumps(
    {
        "version": "https://jsonfeed.org/version/1.1",
        "title": "Hedge news",
        "items": [
            {
                "title": "First frost",
                "url": "/frost",
                "date_published": "2025-11-03T08:00:00+01:00",
                "content_html": "<p>It is <b>cold</b>.</p>",
            },
            {"title": "Nuts & berries", "url": "/nuts", "date_published": "2025-11-04T09:30:00Z"},
        ],
    }
)


def page(text, content_type="text/html; charset=utf-8"):
    return Answer(text.encode(), headers={"Content-Type": content_type})


def redirect(location):
    return Answer(b"", 302, {"Location": location})


def web_site(pages=None):
    """A context that gives a `ScriptedServer`. `pages` maps more paths to their answers."""
    answers = {
        "/article": page(ARTICLE),
        "/feed.rss": page(RSS, "application/rss+xml"),
        "/feed.atom": page(ATOM, "application/atom+xml"),
        "/feed.json": page(JSON_FEED, "application/feed+json"),
        **(pages or {}),
    }
    return scripted_server(lambda request: answers.get(request.target, Answer(b"", 404)))
