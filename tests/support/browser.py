"""Reports in headless Chromium, with no network."""

from contextlib import contextmanager

from playwright.sync_api import sync_playwright

WIDTHS = (1280, 375)
FLAWS = """() => [
    ...[...document.images].filter(image => !image.naturalWidth).map(({alt}) => `broken: ${alt}`),
    ...document.documentElement.scrollWidth > innerWidth ? [`wider than ${innerWidth}`] : [],
]"""


@contextmanager
def chromium(path):
    with sync_playwright() as driver:
        yield driver.chromium.launch(
            executable_path=path, args=["--host-resolver-rules=MAP * ~NOTFOUND", "--disable-quic"]
        )


def flaws_of(browser, file):
    """Script errors, requests for anything but the page itself, broken pictures, and overflow."""
    found, url = [], file.resolve().as_uri()

    def only_the_page(route):
        if route.request.url == url:
            return route.continue_()
        found.append(f"request: {route.request.url}")
        return route.abort()

    with browser.new_context(offline=True) as context:
        page = context.new_page()
        page.route("**/*", only_the_page)
        page.on("pageerror", lambda error: found.append(f"script: {error.message}"))
        page.goto(url)
        page.evaluate("document.querySelectorAll('details').forEach(part => part.open = true)")
        page.evaluate(
            "Promise.allSettled([...document.images].map(i => (i.loading = 'eager', i.decode())))"
        )
        for width in WIDTHS:
            page.set_viewport_size({"width": width, "height": 800})
            found += page.evaluate(FLAWS)
    return list(dict.fromkeys(found))
