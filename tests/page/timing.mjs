// timing.mjs PAGE times what a reader does, for tests/bench/report.
import {browser, open, page, press} from './browser.mjs';

const ROUNDS = 5;

async function search(word) {
  await page.$eval('#search', (box, text) => {
    box.value = text;
    box.focus();
  }, word);
  await press('Enter');
  await page.waitForSelector('#grid .chip:focus');
}

const actions = {
  open: () => open(process.argv[2]),
  'first search': () => search('rounding'),
  'next search': () => search('discount'),
  'open a trial': () => press('Enter').then(() => page.waitForSelector('mark')),
};
const samples = Object.fromEntries(Object.keys(actions).map(name => [name, []]));
for (let round = 0; round < ROUNDS; round++) {
  for (const [name, action] of Object.entries(actions)) {
    const start = performance.now();
    await action();
    samples[name].push((performance.now() - start) / 1000);
  }
}
await browser.close();
for (const [name, seconds] of Object.entries(samples))
  console.log(`  ${name.padEnd(14)}\t${seconds.sort((a, b) => a - b)[ROUNDS >> 1].toFixed(2)} s`);
