// A headless Chromium or Firefox, and what a reader does in it. `make test` installs Puppeteer in build/browser.
import assert from 'node:assert/strict';
import {createRequire} from 'node:module';
import {setTimeout as pause} from 'node:timers/promises';
import {pathToFileURL} from 'node:url';

const puppeteer = createRequire(new URL('../../build/browser/', import.meta.url))('puppeteer-core');

const PATIENCE = 120_000; // milliseconds, for a loaded machine
const BROWSERS = {
  chromium: {browser: 'chrome', executablePath: '/usr/bin/chromium', args: ['--no-sandbox', '--disable-gpu']},
  firefox: {browser: 'firefox', executablePath: '/usr/bin/firefox-esr'},
};

export const browser = await puppeteer.launch({...BROWSERS[process.env.BROWSER ?? 'chromium'], timeout: PATIENCE});
export const page = await browser.newPage();
page.setDefaultTimeout(PATIENCE);

// Errors of the page, what its policy refused, and anything that it asked for.
const complaints = [];
page.on('pageerror', error => complaints.push(error.message));
page.on('console', message => message.type() === 'error' && complaints.push(message.text()));
page.on('dialog', dialog => complaints.push(dialog.message()) && dialog.dismiss());
page.on('request', request => {
  const isOfControl = request.url().startsWith('data:font/'); // Firefox's own
  if (!request.isNavigationRequest() && !isOfControl) complaints.push(request.url());
});

export async function open(file, address = '', width = 1240) {
  await page.goto('about:blank');
  await page.setViewport({width, height: 900});
  await page.goto(`${pathToFileURL(file)}${address}`);
}

export const texts = selector => page.$$eval(selector, all => all.map(element => element.textContent));
export const address = () => page.evaluate(() => location.hash);
export const focused = () => page.evaluate(() => document.activeElement.dataset.trial ?? document.activeElement.id);
export const back = () => page.evaluate(() => history.back());

export async function press(...keys) {
  for (const key of keys) await page.keyboard.press(key);
}

// Waits until an assertion holds.
export async function eventually(check) {
  for (const deadline = Date.now() + PATIENCE / 4; Date.now() < deadline; await pause(20)) {
    try {
      return await check();
    } catch {
      // not yet
    }
  }
  return check();
}

export const becomes = (read, expected) => eventually(async () => assert.deepEqual(await read(), expected));
export const shows = (selector, text) => eventually(async () =>
  assert.ok((await texts(selector)).some(found => found.includes(text)), `no ${selector} has "${text}"`));

// Whether a reader can see the start of the element: it is on the screen, and nothing covers it.
export const inSight = selector => page.$eval(selector, element => {
  const {left, top} = element.getClientRects()[0];
  return element.contains(document.elementFromPoint(left + 4, top + 4));
});

// Runs each function of the object, and then ends the browser.
export async function runCases(cases) {
  for (const [name, run] of Object.entries(cases)) {
    try {
      await run();
      assert.deepEqual(complaints.splice(0), []);
      console.log(`fine: ${name}`);
    } catch (error) {
      console.error(`FAILED: ${name}\n`, error, complaints.splice(0));
      process.exitCode = 1;
    }
  }
  await browser.close();
}
