// One trial: its name, its row, and its parts in the order in which a reader needs them.

const commandFor = trial => html('code', {}, `trialbox show DIR ${trial.id}`);

// Names and values from the row.
function factsOf(row) {
  const named = (name, value) => [asList(row.judged).includes(name) ? `${name} (model-judged)` : name, value];
  const known = (value, wording) => typeof value === 'number' ? wording(value) : null;
  const tokens = row.tokens?.input || row.tokens?.output;
  return [
    named('score', row.score),
    ...Object.entries(row.scores ?? {}).map(score => named(...score)),
    ['ended', row.ended],
    ['exit code', row.exit_code],
    ['limits hit', asList(row.limits_hit).join(', ') || null],
    ['branched at step', row.branched_at],
    ['time', known(row.seconds, seconds)],
    ['memory', known(row.peak_memory, bytes)],
    ['tokens', tokens ? `${count(row.tokens.input)} in, ${count(row.tokens.output)} out` : null],
    ['cost', known(row.cost, dollars)],
    ['grade', row.grade > 1 ? row.grade : null],
    ['verdict', row.no_verdict ? 'the verifier gave none' : null],
    ['with no change', row.passes_unchanged ? 'the task passes too' : null],
    ['replies from the user', row.simulated_user?.replies],
    ['cost of the user', known(row.simulated_user?.cost, dollars)],
    ['stopped because', row.stop_reason],
    ...Object.entries(row.notes ?? {}),
  ].filter(([, value]) => value != null).map(([name, value]) => [name, asFigure(value)]);
}

// An agent program's output is often JSON events, whose keys and types are labels that every trial has.
// Gives the output in pieces, of which every second is such a label.
function outputPieces({files, steps}) {
  const text = files.get('stdout')?.text ?? '';
  return steps.length && text.startsWith('{"') ? text.split(/("(?:sub)?type": ?"[\w.-]*"|"[\w-]+":)/) : [text];
}

function outputView(details) {
  return details.files.get('stdout')?.text && html('pre', {class: 'output'},
    outputPieces(details).map((piece, place) => place % 2 ? piece : said('span', piece)));
}

// All that `trialPane` shows as `said`, for the search.
const nameTexts = trial => [trial.task.id, arms[trial.arm].label, trial.id, trial.task.tags.map(asText)];

function trialTexts(details) {
  const {row, files, steps, problem} = details;
  const sentences = [problem, row.error, asList(row.suspect), row.reason, asList(row.friction), row.diverged?.reason,
    asList(row.turns).map(turn => turn?.reason)];
  return [
    factsOf(row).map(([, value]) => value),
    sentences.flat().filter(Boolean).map(asText),
    [...files.values()].filter(({name}) => !['steps.jsonl', 'diff', 'stdout'].includes(name)).map(({text}) => text),
    outputPieces(details).filter((_, place) => place % 2 === 0),
    steps.map(stepTexts), diffTexts(details), artifactTexts(details),
  ];
}

// Each part's title, its body, and the file that it shows.
async function partsOf(trial, details, wantedStep) {
  const {row, files} = details;
  const block = text => text ? said('pre', asText(text)) : null;
  const file = (title, name) => [title, block(files.get(name)?.text), name];
  const logs = [...files.keys()].filter(name => name.startsWith('containers/'));
  return [
    ['Its files could not all be read', block(details.problem)],
    ['Error', block(row.error)],
    ['Why the pass is suspect', asList(row.suspect).length > 0 && row.suspect.map(block)],
    ['Reason for the grade', block(row.reason)],
    ['Held back', heldBackList(row)],
    file('Prompt', 'prompt'),
    ['Turns', turnList(asList(row.turns))],
    ['Steps', stepList(details, wantedStep), 'steps.jsonl'],
    file('Answer', 'answer'),
    ['Diff', files.has('diff') && diffView(details), 'diff'],
    file('Verifier', 'verifier'),
    ['Artifacts', await artifactList(trial, details)],
    ['Output', outputView(details), 'stdout'],
    file('Error output', 'stderr'),
    ...logs.map(name => file(`Container ${name.split('/')[1]}`, name)),
    file('Meta', 'meta'),
  ].filter(([, body]) => body);
}

// The buttons that lead to the parts, and all that scrolls.
async function trialContents(trial, wantedStep) {
  await pageLoaded;
  if (!recordOf(trial)) {
    return [[], [
      trial.friction.map(kind => frictionNote(frictionTexts[kind])),
      html('p', {}, 'The page had no room for this trial. See ', commandFor(trial),
        ', or make a report on a part of the run with --task or --tag.'),
    ]];
  }
  const [details] = await readDetails([trial]);
  const parts = (await partsOf(trial, details, wantedStep)).map(([title, body, name]) => [
    html('h3', {}, title),
    body,
    details.files.get(name)?.shortened && aside('Shortened to fit the page. For all of it: ', commandFor(trial)),
  ]);
  const jumps = parts.map(([heading]) =>
    html('button', {type: 'button', click: () => scrollInPane(heading)}, heading.textContent));
  const facts = factsOf(details.row).map(([name, value]) => html('div', {}, html('dt', {}, name), said('dd', value)));
  return [jumps, [html('dl', {}, facts), parts]];
}

// Puts an element near the top of its pane, or with a `share`, that far down it. Nothing else scrolls.
function scrollInPane(element, share = 0.02) {
  const box = element.closest('.contents');
  if (!box) return;
  box.scrollTop += element.getBoundingClientRect().top - box.getBoundingClientRect().top - share * box.clientHeight;
}

// The header stays in view, so that the trial is named wherever a link lands.
async function trialPane(trial, wantedStep) {
  const [jumps, contents] = await trialContents(trial, wantedStep)
    .catch(problem => [[], note(`This trial can't be shown (${problem.message}). See `, commandFor(trial), '.')]);
  return html('article', {},
    html('header', {},
      html('h2', {}, html('span', {class: `badge ${trial.status}`}, trial.status), said('span', trial.task.id)),
      aside(swatch(trial.arm), said('span', arms[trial.arm].label), ` · repeat ${trial.repeat} · `,
        said('span', trial.id), trial.task.tags.map(tag => [' ', said('span', asText(tag), 'tag')])),
      html('nav', {'aria-label': 'Parts of the trial'}, jumps)),
    html('div', {class: 'contents', tabindex: 0}, contents));
}
