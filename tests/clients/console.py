"""Drives the console in a browser's tab, which must meet no error and ask nothing of any other server."""

import contextlib
from urllib.parse import quote

from playwright.sync_api import expect

MARKUP = "<img src=x onerror=document.title='taken'>"
ENDLESS = "SELECT sum(value % 7) FROM generate_series(1, 1000000000000)"
expect.set_options(timeout=30_000)


class Console:
    """A tab of the browser. Whatever this lacks is its Playwright page's."""

    def __init__(self, page, server):
        self.page, self.server = page, server

    def __getattr__(self, name):
        return getattr(self.page, name)

    def sql(self, text):
        answer = self.server.post("/v1/sql", text.encode()).json()
        assert "error" not in answer, answer
        return answer.get("rows")

    def visit(self, path=""):
        self.page.goto(f"{self.server.url}/#/{path}")

    def visit_object(self, name, query=""):
        self.visit(f"object/{quote(name, safe='')}{query}")

    def button(self, name):
        return self.page.get_by_role("button", name=name, exact=True)

    def go(self, section):
        self.page.get_by_role("navigation", name="Sections").get_by_role("link", name=section).click()

    def rows(self, label):
        return self.page.get_by_role("group", name=label, exact=True).locator("tbody tr")

    def node(self, name):
        return self.page.locator(".node").filter(has=self.page.get_by_text(name, exact=True))

    @property
    def editor(self):
        return self.page.get_by_role("textbox", name="SQL")

    def write(self, text):
        # Typing over coloured text has Chromium itself try an inline style, which the page's policy reports.
        self.editor.press("Control+a")
        self.editor.press("Delete")
        self.editor.fill(text)

    def run(self, text):
        self.write(text)
        self.editor.press("Control+Enter")

    def download(self, kind):
        with self.page.expect_download() as download:
            self.button(f"Download as {kind}").click()
        return download.value.path()

    def sign_in(self, user, password):
        expect(self.page.get_by_label("User")).to_be_focused()
        self.page.get_by_label("User").fill(user)
        self.page.get_by_label("Password").fill(password)
        self.page.keyboard.press("Enter")


@contextlib.contextmanager
def tab(browser, server, **options):
    with contextlib.closing(browser.new_context(**options)) as context:
        page, mistakes = context.new_page(), []
        page.on("pageerror", lambda error: mistakes.append(error))
        page.on("console", lambda message: "Content Security Policy" in message.text and mistakes.append(message.text))
        page.on("request", lambda request: request.url.removeprefix("blob:").startswith(server.url) or mistakes.append(request.url))
        yield Console(page, server)
        assert (page.locator("main img, dialog img").count(), mistakes) == (0, [])
