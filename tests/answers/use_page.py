"""use_page.py SAMPLE HOSTILE SHORT uses three report pages as a reader would."""
import sys

from selenium.webdriver import ActionChains
from selenium.webdriver.common.by import By
from selenium.webdriver.common.keys import Keys
from selenium.webdriver.support.ui import Select, WebDriverWait

from browser import address, chromium


def find(selector):
    return browser.find_element(By.CSS_SELECTOR, selector)


def texts(selector):
    return browser.execute_script(
        "return [...document.querySelectorAll(arguments[0])].map(e => e.textContent)", selector)


def wait_for(selector, text):
    WebDriverWait(browser, 30, 0.02).until(lambda _: any(text in found for found in texts(selector)),
                                           f"no {selector} with {text}")


def press(*keys):
    ActionChains(browser).send_keys(*keys).perform()


def close():
    press(Keys.ESCAPE)
    WebDriverWait(browser, 30, 0.02).until(lambda _: not texts("dialog[open]"))


def read_overview():
    assert "is better than" in find("#finding h2").text
    assert len(texts(".forest circle")) == 4 + 3 and len(texts("#cost circle")) == 4
    assert len(texts("#grid .chip")) == 288
    wait_for(".forest b small", "Errors as failures: ")
    wait_for("#scores", "style (model-judged)")
    wait_for("#pins", "rack 4")
    shade = find("body").value_of_css_property("background-color")
    find("#theme").click()
    assert find("body").value_of_css_property("background-color") != shade


def use_keys():
    press("/", Keys.ENTER, Keys.ARROW_DOWN, Keys.ARROW_RIGHT, Keys.ENTER)
    wait_for("dialog[open] .diff .added", "+t014")
    assert len(texts(".step")) == 12 and len(texts(".step.reasoning")) == 3
    wait_for("article pre", "t014 failed")
    press("j")
    wait_for(".diff .added", "+t015")
    press("c")
    wait_for("article + article h2", "task-1")
    assert len(set(texts("article .badge"))) == 2
    close()
    wait_for("[href='#t015']:focus", "")


def follow_friction():
    cells = texts("#friction tbody tr:first-child td")
    find("#friction tbody a").click()
    wait_for("dialog[open] .step.wanted .note", cells[0])
    close()
    find("#friction tbody a:last-child").click()
    assert len(texts("#grid .chip")) == len(texts("#grid .rough")) == int(cells[2])
    Select(find("#friction-kind")).select_by_index(0)


def filter_and_search():
    Select(find("#status")).select_by_visible_text("error")
    assert texts("#grid .chip") == ["!"] * 4
    Select(find("#arm")).select_by_visible_text("model-0 / docs")
    assert texts("#grid .chip") == ["!"]
    browser.refresh()
    find("#search").send_keys("+T123 pricing.py")
    wait_for("#matches", "1 trial on 1 task")


def read_hostile(page):
    browser.get(address(page) + "#t1")
    for part in ("h1", "#finding", "#grid", "#friction", ".forest", ".step", ".diff", "article dl", "article > pre"):
        wait_for(part, "</script><img src=x onerror=alert(1)><!--<script>\\u202e")
    assert not texts("img")
    wait_for("article h3", "Why the pass is suspect")
    wait_for(".forest b small", "Without suspects: 0.0%")
    assert texts("#grid .chip") == ["?"]


def read_shortened(page):
    browser.get(address(page) + "#t1:250")
    wait_for(".step.wanted", "step 250 ")
    for text in ("step 1 ", "step 500 ", "steps left out", "first line", "last line", "trialbox show DIR t1"):
        wait_for("article", text)


with chromium() as browser:
    browser.get(address(sys.argv[1]))
    read_overview()
    use_keys()
    follow_friction()
    filter_and_search()
    read_hostile(sys.argv[2])
    read_shortened(sys.argv[3])
    assert browser.execute_script("return performance.getEntriesByType('resource')") == []
    complaints = browser.get_log("browser")
    assert not complaints, complaints
