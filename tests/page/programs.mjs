// all.html has a trial of each real agent program, from tests/programs/real.t.
import assert from 'node:assert/strict';
import {inSight, open, press, runCases, shows, texts} from './browser.mjs';

await runCases({
  async 'each has its prompt, steps, friction, answer and diff, and a hit in sight'() {
    await open('all.html', '#t1?search=%22is+there+a+key%22');
    await shows('#matches', '4 trials on 1 task');
    for (const agent of ['claude-code', 'codex', 'gemini-cli', 'opencode']) {
      await shows('article header', agent);
      assert.equal((await texts('#panes .step')).length, 7);
      await shows('h3 + pre', 'Write the greeting.');
      await shows('.tool_call pre', 'echo hello >greeting; nosuchtool');
      await shows('.tool_result .note', 'missing tool: nosuchtool');
      await shows('h3 + pre', 'Done.');
      await shows('.diff .added', '+hello');
      await shows('.reasoning mark.current', 'Is there a key');
      assert.ok(await inSight('mark.current'));
      await press('j');
    }
  },

  async 'the keys and ids of their steps match nothing'() {
    for (const hidden of ['reasoning', 'call_id', 'tool_result']) {
      await open('all.html', `#?search=${hidden}`);
      await shows('#matches', '0 trials');
    }
  },
});
