// curve.html is of tests/slow/branch.t: the branches at steps 1 and 3 pass, and those at step 7 fail.
import assert from 'node:assert/strict';
import {open, page, runCases, shows, texts} from './browser.mjs';

await runCases({
  async 'the chances stand along the transcript, and a trial shows where its replay ended'() {
    await open('curve.html');
    assert.deepEqual([(await texts('#curve circle')).length, (await texts('#charts *, .rate')).length], [3, 0]);
    await shows('.point.loss', 'From step 7: 0% (0% to 52%) · 0 of 5 passed');
    assert.deepEqual((await texts('.point + .step > span')).map(parseFloat), [1, 3, 7]);
    assert.deepEqual((await texts('#branch .wanted > span')).map(parseFloat), [3, 4, 5, 6]);
    await shows('#branch .wanted', 'touch broken');
    await page.click('.point.loss .chip');
    await shows('.replay-end', 'The replay ended here');
    assert.deepEqual((await texts('.replay-end + .step > span')).map(parseFloat), [7]);
  },
  async 'a branch from one step has its figures, and no chart without any'() {
    await open('one-step.html');
    await shows('.point', '1 of 1 passed');
    assert.deepEqual(await texts('#charts *'), []);
  },
});
