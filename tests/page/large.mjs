// large.html has 9,000 trials, and the word in the sixth step of one.
import assert from 'node:assert/strict';
import {inSight, open, page, runCases, shows} from './browser.mjs';

await runCases({
  async 'one word is found'() {
    await open('large.html', '#?search=xyzzy');
    await page.waitForSelector('#grid .chip');
    await shows('#matches', '1 trial on 1 task');
    assert.equal(await page.$eval('#unsearched', notice => notice.hidden), true);
    await page.click('[data-trial="t4321"]');
    await shows('mark.current', 'xyzzy');
    assert.ok(await inSight('mark.current'));
  },
});
