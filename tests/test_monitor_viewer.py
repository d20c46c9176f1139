from browser import page  # noqa: F401
from monitoring import BARE_HEAD, SAFE, monitor, photo_of  # noqa: F401

from powerdata.synthetic import Situation

MARKUP = "<img src=x onerror=alert(1)>"


def test_an_alarm_appears_flashes_and_is_acknowledged(monitor, page):
    client = monitor()
    client.post_image(SAFE, "yard")
    page.goto(client.url)
    page.wait_for_selector("#indicator[data-state=calm]")
    assert page.locator("#alarms tr").count() == 0

    client.post_image(BARE_HEAD, MARKUP)
    cells = page.locator("#alarms tr.new td")
    cells.first.wait_for()
    assert cells.all_inner_texts()[2:4] == [MARKUP, "No helmet"]
    assert page.locator("#indicator").evaluate("node => node.getAnimations().length") == 1
    picture = page.locator("figure.violation img")
    picture.wait_for()
    assert picture.evaluate("image => image.decode().then(() => image.naturalWidth)") == 256
    assert page.locator("figure.violation strong").inner_text() == MARKUP

    page.get_by_role("button", name="View").click()
    page.wait_for_selector("dialog img")
    page.get_by_role("button", name="Close").click()
    page.get_by_role("button", name="Acknowledge").click()
    page.reload()
    page.wait_for_selector("#indicator[data-state=calm]")
    client.post_image(Situation(barrier=False))
    page.get_by_text("Alarm: No barrier").wait_for()

    client.service.close()
    page.get_by_text("No connection").wait_for()
    assert page.problems == []
    assert all(url.removeprefix("blob:").startswith(client.url) for url in page.requested)


def test_the_page_asks_for_the_token_and_pages_through_the_records(monitor, page):
    token = "correct-horse-battery"
    client, photo = monitor(token=token), photo_of(BARE_HEAD)
    for _ in range(27):
        client.post_image(photo, headers={"Authorization": f"Bearer {token}"})
    page.goto(client.url)
    page.get_by_label("token").fill(token)
    assert page.locator("#alarms tr").count() == 0
    page.get_by_role("button", name="Open").click()
    page.wait_for_selector("figure img")
    page.get_by_role("button", name="Older").click()
    page.get_by_role("button", name="Newest").wait_for()
    assert page.locator("#alarms td:first-child").all_inner_texts() == ["2", "1"]
    assert not any(token in url for url in page.requested)
