// Finds the trials that have a search's words, and marks them. It looks at just the text that a trial shows as `said`,
// so each trial that it finds has a hit to show.

const BATCH_SIZE = 1 << 18; // characters of records that are unpacked at once
const KEPT_TEXT_MAX = 1 << 28; // characters; any further trials are unpacked anew for each search
const MARKS_MAX = 2000; // in one trial

let keptText = 0;

// Text from the run, as opposed to the page's own headings and labels.
const said = (name, text, kind = '') => html(name, {class: `said ${kind}`}, text);

// Each word, and each phrase in double quotes.
function patternsOf(search) {
  return [...search.matchAll(/"([^"]+)"|\S+/g)].map(([word, phrase]) =>
    (phrase ?? word).replace(/[\\^$.*+?()[\]{}|]/g, '\\$&'));
}

// As `flat(Infinity)`, which takes several times as long.
function flatten(items, flat = []) {
  for (const item of items) {
    if (Array.isArray(item)) flatten(item, flat);
    else flat.push(item);
  }
  return flat;
}

const searchable = (trial, details) => visible(flatten(
  [nameTexts(trial), details ? trialTexts(details) : trial.friction.map(kind => frictionTexts[kind])]).join('\n'));

function* batchesOf(someTrials) {
  let batch = [], size = 0;
  for (const trial of someTrials) {
    batch.push(trial);
    size += recordOf(trial).firstChild?.length ?? 0;
    if (size < BATCH_SIZE) continue;
    yield batch;
    [batch, size] = [[], 0];
  }
  if (batch.length) yield batch;
}

// Gives each trial with its text. Afterwards its `whole` says whether that is all of it.
async function* textsOf(someTrials) {
  const packed = [];
  for (const trial of someTrials) {
    if (trial.text == null && recordOf(trial)) packed.push(trial);
    else yield [trial, trial.text ?? searchable(trial)];
  }
  for (const batch of batchesOf(packed)) {
    for (const [place, details] of (await readDetails(batch)).entries()) {
      const trial = batch[place], text = searchable(trial, details);
      trial.whole = !details.shortened;
      if (keptText + text.length <= KEPT_TEXT_MAX) {
        trial.text = text;
        keptText += text.length;
      }
      yield [trial, text];
    }
  }
}

// Those of the trials that have every word. `goesOn` is told the share that is done, and may end the search.
async function findTrials(someTrials, search, goesOn) {
  const patterns = patternsOf(search).map(pattern => new RegExp(pattern, 'i')), found = new Set();
  let done = 0;
  await pageLoaded;
  for await (const [trial, text] of textsOf(someTrials)) {
    if (!goesOn(done++ / someTrials.length)) break;
    if (patterns.every(pattern => pattern.test(text))) found.add(trial);
  }
  return found;
}

// Returns the marks, in order. Longer words are tried first, so that one is not hidden by its own start.
function markHits(pane, search) {
  const patterns = patternsOf(search).sort((a, b) => b.length - a.length), marks = [];
  const anyWord = new RegExp(`(${patterns.join('|')})`, 'i');
  for (const element of patterns.length ? pane.querySelectorAll('.said') : []) {
    const pieces = element.textContent.split(anyWord), end = 2 * (MARKS_MAX - marks.length);
    if (pieces.length === 1 || !end) continue;
    fill(element, pieces.slice(0, end).map((piece, place) => place % 2 ? html('mark', {}, piece) : piece),
      pieces.slice(end).join(''));
    marks.push(...element.children);
  }
  return marks;
}
