// Uses the pages of make-pages as a reader would.
import assert from 'node:assert/strict';
import {address, back, becomes, focused, inSight, open, page, press, runCases, shows, texts} from './browser.mjs';

const HOSTILE = '</script><img src=x onerror=alert(1)><!--<script>\\u202e';

const countOf = async selector => (await texts(selector)).length;
const valueOf = selector => page.$eval(selector, control => control.value);
const entries = () => page.evaluate(() => history.length);

async function close() {
  await press('Escape');
  await becomes(() => countOf('dialog[open]'), 0);
  await becomes(async () => /^#t\d/.test(await address()), false);
}

async function search(words, outcome) {
  await page.$eval('#search', box => box.select());
  await page.type('#search', words);
  await press('Enter');
  await shows('#matches', outcome);
}

await runCases({
  async 'the overview has the finding, the charts and the tables, light and dark'() {
    await open('sample.html');
    await shows('#finding h2', 'docs from baseline');
    assert.deepEqual([await countOf('#cost circle'), await countOf('#grid .chip')], [4, 288]);
    assert.match((await texts('.forest h2'))[0], /^Effects/);
    assert.equal(await countOf('.forest circle'), 2 + 4 + 4);
    assert.equal((await texts('.forest b')).filter(text => !/^[-+]?\d.* to /.test(text)).length, 0);
    await shows('.forest .name', 'model-1 / docs highest');
    await shows('#finding .further', 'model-1');
    await shows('#failures', 'Rejected');
    await shows('.forest b small', 'Errors as failures: ');
    await shows('#scores', 'style (model-judged)');
    await shows('#pins', 'rack 4');
    const shade = () => page.$eval('body', body => getComputedStyle(body).backgroundColor), light = await shade();
    await page.click('#theme');
    assert.notEqual(await shade(), light);
  },

  async 'keys move in the grid, open and compare trials, and return to the last one'() {
    await press('/', 'Enter');
    await becomes(focused, 't001');
    await press('ArrowDown', 'ArrowRight', 'Enter');
    await shows('dialog[open] .diff .added', '+t014');
    assert.deepEqual([await countOf('.step'), await countOf('.step.reasoning')], [12, 3]);
    await press('j');
    await shows('.diff .added', '+t015');
    await page.focus('#next');
    await press('Enter');
    await shows('.diff .added', '+t016');
    assert.equal(await focused(), 'next');
    await press('c');
    await shows('article + article h2', 'task-1');
    assert.equal(new Set(await texts('article .badge')).size, 2);
    await close();
    assert.equal(await focused(), 't016');
  },

  async 'friction leads to a step, and to all its trials'() {
    const cells = await texts('#friction tbody tr:first-child td');
    await page.click('#friction tbody a');
    await shows('dialog[open] .step.wanted .note', cells[0]);
    await close();
    await page.click('#friction tbody a:last-child');
    await shows('#matches', `${cells[2]} trials`);
    assert.equal(await countOf('#grid .rough'), Number(cells[2]));
  },

  async 'the view outlasts a reload, and Back undoes one thing at a time'() {
    await open('sample.html');
    await page.select('#status', 'error');
    await page.select('#arm', '1');
    await search('pricing.py', '1 trial on 1 task');
    await becomes(address, '#?search=pricing.py&status=error&arm=1');
    await page.reload();
    await shows('#matches', '1 trial on 1 task');
    assert.deepEqual([await valueOf('#search'), await valueOf('#status')], ['pricing.py', 'error']);
    const before = await entries();
    for (let round = 0; round < 3; round++) {
      await page.click('#grid .chip');
      await shows('dialog[open] mark', 'pricing.py');
      await close();
    }
    assert.equal(await entries(), before + 1);
    await back();
    await becomes(() => valueOf('#search'), '');
    await back();
    await becomes(() => texts('#grid .chip'), ['!', '!', '!', '!']);
    assert.equal(await valueOf('#arm'), '');
    await page.click('#grid .chip');
    await shows('dialog[open] .badge', 'error');
    await back();
    await becomes(() => countOf('dialog[open]'), 0);
    await page.click('[href="#tables"]');
    assert.equal(await address(), '#tables?status=error');
  },

  async 'a filter that the page lacks is dropped'() {
    await open('sample.html', '#t999?arm=9&status=x&friction=y&search=%2BT123+pricing.py');
    await shows('#matches', '1 trial on 1 task');
    assert.equal(await page.$eval('#unsearched', notice => notice.hidden), true);
  },

  async 'a trial shows its prompt, held-back changes, artifacts, tags and meta'() {
    await open('whole.html', '#t1');
    for (const text of ['Mend the rounding.', 'It is mended.', 'served 3 pages', 'billing', 'payments'])
      await shows('article .said', text);
    assert.deepEqual((await texts('dd')).slice(0, 2), ['0.3', '0.00001235']);
    await shows('article li', 'conftest.py');
    await shows('.diff .held', 'conftest.py');
    await shows('.diff .file', 'résumé.txt');
    const pictures = await page.$$eval('canvas', all => all.map(canvas => {
      const copy = new OffscreenCanvas(1, 1).getContext('2d');
      copy.drawImage(canvas, 0, 0);
      return [canvas.width, copy.getImageData(0, 0, 1, 1).data[0] > 250];
    }));
    assert.deepEqual(pictures, [[64, true], [64, true]]);
  },

  async 'hits are marked and scrolled to, and only what is shown matches'() {
    await close();
    for (const hidden of ['reasoning', 'secret', 'started', '"line needle"']) {
      await search('billing', '1 trial');
      await search(hidden, '0 trials');
    }
    await search('needle "e (2)"', '1 trial');
    await becomes(focused, 't1');
    await press('Enter');
    await shows('#hit-count', '1 of 3');
    assert.ok(await inSight('mark.current'));
    await press('N');
    await shows('#hit-count', '3 of 3');
    assert.ok(await inSight('mark.current'));
  },

  async 'a link to a long step shows its start, its friction and the name of the trial'() {
    await open('whole.html', '#t1:2');
    await shows('.wanted', 'stuck');
    assert.deepEqual([await inSight('.wanted .note'), await inSight('article h2')], [true, true]);
  },

  async 'what is shortened keeps its ends, a failure gets the most, and a search says what it missed'() {
    await open('long.html', '#t1,t2');
    for (const text of ['step 1 ', 'step 250 ', 'step 500 ', 'steps left out', 'first line', 'last line', 'DIR t1'])
      await shows('article:first-child', text);
    const [passed, failed] = (await texts('.contents')).map(text => text.length);
    assert.ok(failed > 2.5 * passed, `${failed} against ${passed}`);
    await close();
    await search('nowhere', '0 trials');
    await shows('#unsearched:not([hidden])', '3 other trials could be searched only in part');
    await open('part.html', '#?search=nowhere');
    await shows('#unsearched:not([hidden])', '186 other trials only by name');
  },

  async 'tasks on which arms disagree have their rates, the largest gap first'() {
    await open('wide.html', '#?disagree=on');
    await shows('#matches', 'the largest gap first');
    const gaps = (await texts('td.gap')).map(Number), rates = (await texts('#grid .rate')).map(parseFloat);
    assert.deepEqual(gaps, gaps.toSorted((a, b) => b - a));
    assert.ok(gaps[0] > gaps.at(-1));
    assert.equal(Math.abs(rates[0] - rates[1]), gaps[0]);
  },

  async 'the keyboard goes past the rows that are shown'() {
    await open('wide.html');
    await page.focus('#more');
    await press('Enter');
    assert.equal(await focused(), 't1001');
    await page.focus('#grid tbody tr:last-child .chip');
    await press('ArrowDown');
    assert.equal(await focused(), 't2001');
    await open('wide.html', '#t2999');
    await shows('article h2', 'task-299');
    await close();
    assert.equal(await focused(), 't2999');
  },

  async 'names are whole and intervals show, also on a narrow screen'() {
    for (const width of [1240, 360]) {
      await open('wide.html', '', width);
      const measures = await page.evaluate(() => {
        const all = selector => [...document.querySelectorAll(selector)];
        const size = element => element.getBoundingClientRect();
        return {
          overflows: [document.documentElement, ...all('.forest .name')].some(box => box.scrollWidth > box.clientWidth),
          hidden: all('.forest .span').some(span => size(span).width < 2 * size(span.nextSibling).width),
          collapsed: all('#tables .long, #grid th[scope=col]').some(cell => size(cell).width < 100),
        };
      });
      assert.deepEqual(measures, {overflows: false, hidden: false, collapsed: false});
    }
    await page.focus('[data-trial="t0009"]');
    await press('ArrowRight');
    assert.ok(await inSight('#grid tbody th'));
  },

  async 'what agents wrote stays text'() {
    await open('hostile.html', '#t1,t2');
    for (const part of ['h1', '#finding', '#grid', '#friction', '.forest', '.step', '.diff', 'dl', 'ul', 'figure pre'])
      await shows(part, HOSTILE);
    assert.equal((await texts('figure pre')).filter(text => text.startsWith('<svg')).length, 2);
    assert.equal(await countOf('img, image, iframe, object, canvas, article svg'), 0);
    await shows('figure', 'This picture is damaged');
    await shows('article h3', 'Why the pass is suspect');
    await shows('article + article', 'is not a path within');
    assert.ok(!(await texts('article + article'))[0].includes('rack 4'));
  },
});
