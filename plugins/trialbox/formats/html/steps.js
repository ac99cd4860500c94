// A transcript: steps, with the friction at each and the place where a replay ended.

const STEP_KINDS = new Map([
  ['prompt', 'User'], ['reasoning', 'Reasoning'], ['message', 'Message'],
  ['tool_call', 'Tool call'], ['tool_result', 'Tool result'],
]);

// A step's text, then those of a tool's arguments that the text is not, each with its name.
function stepFields({text, input}) {
  if (input == null) return text ? [[null, asText(text)]] : [];
  const named = input?.constructor === Object ? Object.entries(input) : [[null, input]];
  const repeatsInput = named[0]?.[0] != null && text === JSON.stringify(input);
  const others = named.filter(([, value]) => value != null && value !== text && JSON.stringify(value) !== text);
  return [...(text && !repeatsInput ? [[null, text]] : []), ...others].map(([name, value]) => [name, asText(value)]);
}

const stepTexts = step => [asText(step.tool ?? ''), stepFields(step).map(([, text]) => text)];
const frictionNote = text => note(html('b', {}, 'Friction: '), said('span', asText(text)));

// Friction stands above the text, so that a link to a long step shows it.
function stepItem(step, friction, wanted) {
  const {index, kind, time, turn, tool, is_error: faulty, exit_code: code} = step;
  const prose = ['prompt', 'reasoning', 'message'].includes(kind);
  const classes = ['step', STEP_KINDS.has(kind) && kind, faulty && 'faulty', wanted && 'wanted'];
  return html('li', {class: classes.filter(Boolean).join(' ')},
    html('span', {class: 'quiet'},
      dotted([
        index, STEP_KINDS.get(kind) ?? kind, turn != null ? `turn ${asText(turn)}` : null,
        code != null ? `exit code ${asText(code)}` : null, typeof time === 'number' ? seconds(time) : null,
      ]),
      tool != null && [' · ', said('b', asText(tool))]),
    friction.map(frictionNote),
    stepFields(step).map(([name, text]) =>
      [name != null && html('small', {class: 'quiet'}, name), said(prose ? 'div' : 'pre', text)]));
}

// The first step that did not come from the recording, and the words for that.
function endOfReplay({branched_at: branched, diverged}) {
  if (diverged) return [diverged.step, ['It left its recording here: ', said('span', asText(diverged.reason ?? ''))]];
  return branched != null ? [branched, 'The replay ended here. From this step on, the model was asked anew.'] : [];
}

function stepList({row, steps}, wanted) {
  const frictionByStep = new Map(steps.map(step => [step.index, []])), elsewhere = [];
  for (const [place, text] of asList(row.friction).entries())
    (frictionByStep.get(row.friction_steps?.[place] ?? 0) ?? elsewhere).push(text);
  const items = steps.map((step, place) => {
    const skipped = step.index - (steps[place - 1]?.index ?? 0) - 1;
    return [
      skipped > 0 && html('li', {class: 'step quiet'}, `${counted(skipped, 'step')} left out`),
      stepItem(step, frictionByStep.get(step.index), step.index === wanted),
    ];
  });
  const [firstLive, words] = endOfReplay(row);
  if (words) {
    const place = steps.findIndex(step => step.index >= firstLive);
    items.splice(place < 0 ? items.length : place, 0, html('li', {class: 'replay-end'}, words));
  }
  return items.length + elsewhere.length > 0 && [elsewhere.map(frictionNote), html('ol', {}, items)];
}

function turnList(turns) {
  return turns.length > 0 && html('ol', {}, turns.map(turn => html('li', {class: 'step'},
    html('span', {class: 'quiet'}, dotted([
      turn?.id, turn?.status, turn?.score != null ? `score ${asFigure(turn.score)}` : null,
      turn?.ended === 'exit' ? null : turn?.ended, typeof turn?.seconds === 'number' ? seconds(turn.seconds) : null,
    ])),
    turn?.reason ? said('div', asText(turn.reason)) : null)));
}
