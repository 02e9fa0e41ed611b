"""Uses the site as its script does, mounted under a prefix."""

import html
import re
import time
from dataclasses import dataclass

from starlette.applications import Starlette
from starlette.routing import Mount
from starlette.testclient import TestClient

from curation.review.site import make_site


def words(markup):
    return " ".join(html.unescape(re.sub(r"<[^>]*>", "", markup)).split())


@dataclass
class Shown:
    markup: str

    def __getitem__(self, name):
        return re.search(f'data-{name}="([^"]*)"', self.markup)[1]

    @property
    def name(self):
        return words(re.search(r'<p class="name">(.*?)</p>', self.markup, re.S)[1])


class Visitor:
    def __init__(self, run, decisions=None, **options):
        site = make_site(run, decisions, **options)
        self.review, self.file = site.state.review, site.state.review.ledger.path
        app = Starlette(routes=[Mount("/a/prefix", site)])
        self.client = TestClient(app, "http://testserver/a/prefix/")

    def page(self, address):
        while (response := self.client.get(address)).status_code == 202:
            pass
        assert response.status_code == 200, words(response.text)
        return response.text

    def cards(self, address):
        """Of a page and those after it."""
        page = self.page(address)
        found = [Shown(each) for each in re.findall(r"<figure.*?</figure>", page, re.S)]
        more = re.search(r'rel="next" href="([^"]*)"', page)
        return found + (self.cards(address.split("?")[0] + html.unescape(more[1])) if more else [])

    def card(self, address, name):
        [card] = [each for each in self.cards(address) if each.name == name]
        return card

    def press(self, card, key, **typed):
        pattern = f'data-key="{key}" data-action="(\\w+)"(?: data-target="(\\d*)")?'
        action, target = re.search(pattern, card.markup).groups()
        form = {"id": card["id"], "seen": card["seen"], "action": action, "target": target}
        return self.post("decide", **form, **typed)

    def post(self, path, **form):
        return self.client.post(path, json=form).json()

    def apply(self):
        """The error, if any."""
        now = self.post("apply", start=True)
        while not now["done"]:
            time.sleep(0.02)
            now = self.post("apply")
        return now["error"]
